//! Evenly spread, repeatable stand-ins for random numbers.

/// The square roots of the first primes, as 64-bit fractions: a stride for each roll of a draw.
const STRIDES: [u64; 10] = {
    let primes: [u128; 10] = [2, 3, 5, 7, 11, 13, 17, 19, 23, 29];
    let mut strides = [0; 10];
    let mut index = 0;
    while index < primes.len() {
        strides[index] = ((primes[index] << 120).isqrt() << 4) as u64;
        index += 1;
    }
    strides
};

/// A Kronecker sequence. Its points fill a cube far more evenly than random ones, so a few
/// thousand draws give a smooth distribution. With `libm` they are the same on every platform.
#[derive(Debug, Default)]
pub(crate) struct Dice {
    draw: u64,
    roll: usize,
}

impl Dice {
    /// Starts the next draw. The rolls of one draw are independent of each other.
    pub(crate) fn shake(&mut self) -> &mut Self {
        *self = Self { draw: self.draw + 1, roll: 0 };
        self
    }

    /// A number between 0 and 1, exclusive.
    pub(crate) fn unit(&mut self) -> f64 {
        let fraction = self.draw.wrapping_mul(STRIDES[self.roll]);
        self.roll += 1;
        ((fraction >> 32) as f64 + 0.5) / (1u64 << 32) as f64
    }

    /// True with this probability.
    pub(crate) fn chance(&mut self, probability: f64) -> bool {
        self.unit() < probability
    }

    /// A number from `low` to `high`, each doubling being as likely as any other.
    pub(crate) fn log_uniform(&mut self, low: f64, high: f64) -> f64 {
        low * libm::pow(high / low, self.unit())
    }

    /// A factor around 1 whose logarithm is logistic with this scale: half of the factors are
    /// within about `spread` of 1, and a few are much further out.
    pub(crate) fn factor(&mut self, spread: f64) -> f64 {
        let unit = self.unit();
        libm::pow(unit / (1.0 - unit), spread)
    }

    /// A whole number from `low` to `high` whose square root is uniform. Large ones are likelier
    /// than under [`log_uniform`](Self::log_uniform), and small ones are still common.
    pub(crate) fn root_uniform(&mut self, low: u32, high: u32) -> u32 {
        let [first, last] = [low, high].map(|end| f64::from(end).sqrt());
        let root = first + (last - first) * self.unit();
        whole(root * root, high)
    }

    /// About `value` times a [factor](Self::factor), within `1..=most`. A value close to `most`
    /// hardly moves: steps pile up at a limit, and would on any other day too.
    pub(crate) fn vary(&mut self, value: u32, spread: f64, most: u32) -> u32 {
        let varied = f64::from(value) * self.factor(spread);
        whole(f64::from(most) * varied / (varied + f64::from(most.saturating_sub(value))), most)
    }
}

/// The nearest whole number in `1..=most`.
pub(crate) fn whole(value: f64, most: u32) -> u32 {
    ((value + 0.5) as u32).min(most).max(1)
}
