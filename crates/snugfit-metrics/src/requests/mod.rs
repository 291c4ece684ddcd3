//! Requests, from the queue to their last token.

mod guard;
mod series;
mod source;

use std::sync::Arc;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};

pub use guard::{Operation, Request, Stage, StepTimer};
pub(crate) use series::{write, write_load};
pub use source::{PromptTokens, TokenSource};

/// EasyDeL's bounds, carried on past 5 s: a long generation takes minutes.
const LATENCY_SECONDS: [f64; 18] = [
    0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 25.0, 50.0, 100.0, 250.0,
    500.0, 1000.0,
];

/// A model's request metrics, from [`ModelMetrics::requests`](crate::ModelMetrics::requests).
#[derive(Debug, Clone)]
pub struct RequestMetrics(Arc<Requests>);

#[derive(Debug)]
struct Requests {
    successes: Counter,
    errors: Counter,
    queued: Gauge,
    running: Gauge,
    stages: [Histogram; Stage::ALL.len()],
    first_step: Histogram,
    later_steps: Histogram,
    tokens: [Counter; 2],
    generation_length: Histogram,
    prompt_tokens: [Counter; TokenSource::ALL.len()],
}

impl RequestMetrics {
    pub(crate) fn new() -> Self {
        Self(Arc::new(Requests {
            successes: Counter::default(),
            errors: Counter::default(),
            queued: Gauge::default(),
            running: Gauge::default(),
            stages: Stage::ALL.map(|_| Histogram::new(LATENCY_SECONDS)),
            first_step: Histogram::new(LATENCY_SECONDS),
            later_steps: Histogram::new(LATENCY_SECONDS),
            tokens: Default::default(),
            generation_length: Histogram::new(exponential_buckets(16.0, 2.0, 12)),
            prompt_tokens: Default::default(),
        }))
    }

    /// Puts a new request in the queue.
    pub fn enqueue(&self) -> Request {
        Request::new(Arc::clone(&self.0))
    }

    /// Adds prompt tokens to the counters of their sources.
    pub fn record_prompt_tokens(&self, tokens: PromptTokens) {
        for source in TokenSource::ALL {
            self.0.prompt_tokens[source as usize].inc_by(tokens.get(source));
        }
    }
}
