//! Sums over steps, as plain integers.
//!
//! They wrap, which Prometheus reads as a counter reset; saturating would read as silence.

use std::ops::AddAssign;

use super::Step;
use super::host_time::HostTime;

#[derive(Debug, Clone, Default)]
pub(super) struct Tally {
    pub(super) steps: u64,
    /// The steps that are missing from the sums below.
    pub(super) unmeasured: u64,
    pub(super) real_shape: [u64; 3],
    pub(super) real_tokens: u64,
    pub(super) padded_tokens: u64,
    pub(super) real_blocks: u64,
    pub(super) padded_blocks: u64,
    pub(super) host_time: HostTime,
}

impl Tally {
    #[inline]
    pub(super) fn record(&mut self, real: &Step, padded: &Step) {
        add(&mut self.steps, 1);
        add_each(&mut self.real_shape, &real.shape.map(u64::from));
        add(&mut self.real_tokens, real.tokens);
        add(&mut self.padded_tokens, padded.tokens);
        add(&mut self.real_blocks, real.blocks);
        add(&mut self.padded_blocks, padded.blocks);
        if let Some(elapsed) = real.host_time {
            self.host_time.observe(elapsed);
        }
    }

    pub(super) fn record_unmeasured(&mut self) {
        add(&mut self.steps, 1);
        add(&mut self.unmeasured, 1);
    }
}

impl AddAssign<&Self> for Tally {
    fn add_assign(&mut self, other: &Self) {
        add(&mut self.steps, other.steps);
        add(&mut self.unmeasured, other.unmeasured);
        add_each(&mut self.real_shape, &other.real_shape);
        add(&mut self.real_tokens, other.real_tokens);
        add(&mut self.padded_tokens, other.padded_tokens);
        add(&mut self.real_blocks, other.real_blocks);
        add(&mut self.padded_blocks, other.padded_blocks);
        self.host_time += &other.host_time;
    }
}

#[inline]
pub(super) fn add(sum: &mut u64, value: u64) {
    *sum = sum.wrapping_add(value);
}

#[inline]
pub(super) fn add_each<const N: usize>(sums: &mut [u64; N], values: &[u64; N]) {
    for (sum, &value) in sums.iter_mut().zip(values) {
        add(sum, value);
    }
}
