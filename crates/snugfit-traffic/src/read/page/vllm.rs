//! Requests estimated from vLLM's histograms of prompt and output lengths.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::time::Duration;

use super::Page;
use crate::{Format, Input, ReadError, ReadOptions, Request, Skipped, TraceBuilder};

const PROMPTS: &str = "vllm:request_prompt_tokens";
const OUTPUTS: &str = "vllm:request_generation_tokens";
const ROUNDS: &str = "vllm:iteration_tokens_total_count";
const RUNNING: &str = "vllm:num_requests_running";

pub(super) const METRICS: &[&str] = &[PROMPTS, OUTPUTS, ROUNDS, RUNNING];

/// More requests would add nothing to histograms this coarse.
const MOST_REQUESTS: f64 = 20_000.0;

pub(super) fn read(
    page: &Page,
    options: &ReadOptions,
    skipped: Skipped,
) -> Result<Input, ReadError> {
    let prompts = Lengths::of(page, PROMPTS)?;
    let count = prompts.count().min(MOST_REQUESTS) as usize;
    let mut outputs = if options.prompts_only {
        vec![0; count]
    } else {
        Lengths::of(page, OUTPUTS)?.sample(count)
    };
    let mut prompts = prompts.sample(count);
    // The page links neither the two lengths nor any times, so they are paired at random.
    let mut random = fastrand::Rng::with_seed(0);
    random.shuffle(&mut prompts);
    random.shuffle(&mut outputs);

    let mut trace = TraceBuilder::untimed().concurrency(concurrency(page));
    for (prompt, output) in prompts.into_iter().zip(outputs) {
        trace.push(Request::new(Duration::ZERO, prompt, output))?;
    }
    Ok(Input::of_traces(Format::VllmMetrics, vec![trace.build()?], skipped))
}

/// The mean tokens generated in a round or, failing that, the requests running on one engine.
fn concurrency(page: &Page) -> Option<NonZeroU32> {
    let mean = |total: f64, count: f64| {
        NonZeroU32::new(if count > 0.0 { (total / count).round() as u32 } else { 0 })
    };
    mean(page.sum(&format!("{OUTPUTS}_sum")), page.sum(ROUNDS))
        .or_else(|| mean(page.sum(RUNNING), page.series(RUNNING).count() as f64))
}

/// The lengths above `low` and up to `high`.
#[derive(Debug)]
struct Bin {
    low: f64,
    high: f64,
    count: f64,
}

/// One histogram, summed over engines and models.
#[derive(Debug)]
struct Lengths {
    bins: Vec<Bin>,
    sum: f64,
}

impl Lengths {
    fn of(page: &Page, name: &'static str) -> Result<Self, ReadError> {
        // Models of different lengths have different bounds, so each is taken apart on its own.
        let mut cumulative = BTreeMap::<_, Vec<(f64, f64)>>::new();
        for (labels, count) in page.series(&format!("{name}_bucket")) {
            if let Some(bound) = labels.get("le").and_then(|mut bound| bound.token::<f64>()) {
                let others: Vec<_> = labels.filter(|(name, _)| name != b"le").collect();
                cumulative.entry(others).or_default().push((bound, count));
            }
        }
        if cumulative.is_empty() {
            return Err(ReadError::MissingMetric(name));
        }
        let mut bins = Vec::new();
        for mut bounds in cumulative.into_values() {
            bounds.sort_by(|a, b| a.0.total_cmp(&b.0));
            let (mut low, mut below) = (0.0, 0.0);
            for (bound, count) in bounds {
                // The next bound would have been at least twice the last, and beyond the model.
                let high = if bound.is_finite() { bound } else { 2.0 * low };
                bins.push(Bin { low, high, count: (count - below).max(0.0) });
                (low, below) = (high, count.max(below));
            }
        }
        Ok(Self { bins, sum: page.sum(&format!("{name}_sum")) })
    }

    fn count(&self) -> f64 {
        self.total(|_| 1.0)
    }

    fn total(&self, each: impl Fn(&Bin) -> f64) -> f64 {
        self.bins.iter().map(|bin| bin.count * each(bin)).sum()
    }

    /// `count` evenly spaced quantiles. They lean to the same end of every bin, so that their mean
    /// is the page's.
    fn sample(&self, count: usize) -> Vec<u32> {
        let position = (self.sum - self.total(|bin| bin.low)) / self.total(|b| b.high - b.low);
        let position = if self.sum > 0.0 { position.clamp(0.02, 0.98) } else { 0.5 };
        let (exponent, spacing) = (1.0 / position - 1.0, self.count() / count as f64);
        let mut lengths = Vec::with_capacity(count);
        let mut below = 0.0;
        for bin in &self.bins {
            while lengths.len() < count {
                let within = ((lengths.len() as f64 + 0.5) * spacing - below) / bin.count;
                if !(0.0..=1.0).contains(&within) {
                    break;
                }
                let length = bin.low + (bin.high - bin.low) * libm::pow(within, exponent);
                lengths.push(length.ceil() as u32);
            }
            below += bin.count;
        }
        lengths.resize(count, 0);
        lengths
    }
}
