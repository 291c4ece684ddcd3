//! Keeps a part of the traffic out of a trial fit, to judge the fit on.

use snugfit::traffic::{Counts, Sizes, Traffic};

/// The part of each ordered input that is held out: its end.
const LATER_SHARE: f64 = 0.3;
/// Of steps that have no order, one in this many is held out.
const STRIDE: u64 = 3;

#[derive(Debug)]
pub(super) struct Split {
    pub(super) fit: Counts,
    pub(super) held_out: Counts,
    /// What `held_out` is, to follow the words "judged on".
    pub(super) description: &'static str,
}

impl Split {
    pub(super) fn new(traffic: &Traffic) -> Self {
        let mut ordered = traffic.clone();
        let unordered = std::mem::take(&mut ordered.unordered);
        let Some((fit, held_out)) = ordered.hold_out(LATER_SHARE) else {
            let description = "every third step, kept out of a trial fit. The input has no order \
                               in time, so this cannot show how the traffic drifts";
            let empty = Self { fit: Counts::default(), held_out: Counts::default(), description };
            return empty.dealt(&traffic.counts());
        };
        let description = if unordered.is_empty() {
            "the later part of the input, kept out of a trial fit"
        } else {
            "the later part of the input and every third step of its histograms, kept out of a \
             trial fit"
        };
        Self { fit, held_out, description }.dealt(&unordered)
    }

    /// Deals `counts` out to the two parts.
    fn dealt(mut self, counts: &Counts) -> Self {
        let mut deal = dealer();
        for (phase, shape, count) in &counts.histogram {
            let held = deal(count);
            self.fit.histogram.add(phase, shape, count - held);
            self.held_out.histogram.add(phase, shape, held);
        }
        let mut counts = counts.clone();
        let parts = sizes(&mut self.fit).into_iter().zip(sizes(&mut self.held_out));
        for (all, (fit, held_out)) in sizes(&mut counts).into_iter().zip(parts) {
            let mut deal = dealer();
            for (size, count) in all.iter() {
                let held = deal(count);
                fit.add(size, count - held);
                held_out.add(size, held);
            }
        }
        self
    }
}

fn sizes(counts: &mut Counts) -> [&mut Sizes; 4] {
    let Counts { step_tokens, mixed_step_tokens, prompt_lengths, longest_sequences, .. } = counts;
    [step_tokens, mixed_step_tokens, prompt_lengths, longest_sequences]
}

/// Tells how many of each run of steps are held out, carrying the remainder to the next run.
fn dealer() -> impl FnMut(u64) -> u64 {
    let mut carried = 0;
    move |count| {
        let spare = carried + count % STRIDE;
        carried = spare % STRIDE;
        count / STRIDE + spare / STRIDE
    }
}

#[cfg(test)]
mod tests {
    use snugfit::bucketing::{Histogram, Phase, Shape};

    use super::*;

    #[test]
    fn a_third_of_a_histogram_is_held_out_and_no_step_is_lost_or_shared() {
        let steps = (1..=9).map(|blocks| (Phase::Decode, Shape::new(1, 1, blocks), blocks.into()));
        let whole: Histogram = steps.collect();
        let Split { mut fit, held_out, .. } = Split::new(&whole.clone().into());
        assert_eq!(held_out.histogram.total(), 15);
        fit.merge(&held_out);
        assert_eq!(fit.histogram, whole);
    }
}
