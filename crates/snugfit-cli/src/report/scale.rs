//! Maps values to positions along a chart's axis.

use std::iter;

/// An axis from `low` to `high`. Positions are percentages, so that a chart stretches with the
/// page while its labels keep their size.
#[derive(Debug, Clone, Copy)]
pub(super) struct Scale {
    warp: fn(f64) -> f64,
    low: f64,
    high: f64,
}

/// A labelled position.
#[derive(Debug)]
pub(super) struct Tick {
    pub(super) at: f64,
    pub(super) label: String,
}

/// The frame of a chart: titles and ticks.
#[derive(Debug)]
pub(super) struct Axes {
    pub(super) x_title: &'static str,
    pub(super) y_title: &'static str,
    pub(super) x_ticks: Vec<Tick>,
    pub(super) y_ticks: Vec<Tick>,
}

impl Scale {
    /// Shows ratios: twice the value is always the same distance.
    pub(super) fn logarithmic(low: f64, high: f64) -> Self {
        Self { warp: f64::ln, low, high }
    }

    /// Starts at zero, and gives small values room without squeezing large ones into a corner.
    pub(super) fn square_root(high: u32) -> Self {
        Self { warp: f64::sqrt, low: 0.0, high: f64::from(high.max(1)) }
    }

    /// The position of `value`, from 0 to 100. Values outside the axis sit at its ends.
    pub(super) fn position(self, value: impl Into<f64>) -> f64 {
        let [low, high, value] =
            [self.low, self.high, value.into().clamp(self.low, self.high)].map(self.warp);
        ((value - low) / (high - low) * 1e4).round() / 100.0
    }

    /// Ticks at 1, 2 and 5 times each power of ten.
    pub(super) fn decimal_ticks(self, label: impl Fn(f64) -> String) -> Vec<Tick> {
        let values = (-2..9).flat_map(|power| [1.0, 2.0, 5.0].map(|x| x * 10_f64.powi(power)));
        self.ticks(values.rev(), label)
    }

    /// Ticks at the top of the axis, at powers of two and at zero.
    pub(super) fn binary_ticks(self) -> Vec<Tick> {
        let powers = (0..32).rev().map(|power| 2_f64.powi(power));
        self.ticks(iter::once(self.high).chain([0.0]).chain(powers), |value| value.to_string())
    }

    /// Earlier values win where labels would collide on a phone.
    fn ticks(self, values: impl Iterator<Item = f64>, label: impl Fn(f64) -> String) -> Vec<Tick> {
        let mut ticks: Vec<Tick> = Vec::new();
        for value in values.filter(|value| (self.low..=self.high).contains(value)) {
            let at = self.position(value);
            if ticks.iter().all(|tick| (tick.at - at).abs() >= 11.0) {
                ticks.push(Tick { at, label: label(value) });
            }
        }
        ticks
    }
}
