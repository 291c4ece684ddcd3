//! Follows each request through its steps, for the request metrics.

use std::collections::HashMap;
use std::time::Duration;

use snugfit::bucketing::Phase;
use snugfit::metrics::{self, Operation, RequestMetrics};
use snugfit::traffic::{Request, SpoolError, Step};

/// The requests that have had a step and are owed more. Their times are the replay's own.
pub(super) struct Running<I> {
    metrics: RequestMetrics,
    /// The requests that have not started, and the position of the first in the trace.
    rest: I,
    next: u64,
    started: HashMap<u64, (metrics::Request, Lengths)>,
}

struct Lengths {
    prompt: u32,
    output: u32,
}

impl<I: Iterator<Item = Result<Request, SpoolError>>> Running<I> {
    pub(super) fn new(metrics: &RequestMetrics, requests: I) -> Self {
        Self { metrics: metrics.clone(), rest: requests, next: 0, started: HashMap::new() }
    }

    pub(super) fn record(&mut self, step: &Step<'_>, elapsed: Duration) -> Result<(), SpoolError> {
        for sequence in step.sequences {
            let id = sequence.request;
            // Requests start in the trace's order, so any that this passes over were refused.
            if let Some(refused) = id.checked_sub(self.next)
                && let Some(request) = self.rest.nth(refused as usize).transpose()?
            {
                let lengths =
                    Lengths { prompt: request.prompt_tokens, output: request.output_tokens };
                self.started.insert(id, (self.metrics.enqueue(), lengths));
                self.next = id + 1;
            }
            let Some((request, lengths)) = self.started.get_mut(&id) else { continue };
            request.record_step(elapsed);
            if step.phase == Phase::Prompt {
                request.add_tokens(Operation::Prefill, sequence.new_tokens.into());
            }
            // The last token is sampled and never computed.
            let last = lengths.prompt + lengths.output.saturating_sub(1);
            if sequence.computed + sequence.new_tokens >= last
                && let Some((mut request, lengths)) = self.started.remove(&id)
            {
                request.add_tokens(Operation::Decode, lengths.output.into());
                request.succeed();
            }
        }
        Ok(())
    }
}
