//! The events of a profile, as they are written.

use std::borrow::Cow;
use std::time::Duration;

use serde::Deserialize;
use snugfit_bucketing::{Phase, Shape};

use crate::scanner::Scanner;

/// One entry of a Chrome trace. Times are in microseconds.
#[derive(Debug, Deserialize)]
pub(super) struct TraceEvent<'a> {
    #[serde(borrow, default)]
    pub(super) ph: Cow<'a, str>,
    #[serde(borrow, default)]
    pub(super) name: Cow<'a, str>,
    #[serde(default)]
    pub(super) ts: f64,
    dur: Option<f64>,
    pub(super) args: Option<Counters>,
}

impl TraceEvent<'_> {
    pub(super) fn duration(&self) -> Duration {
        Duration::try_from_secs_f64(self.dur.unwrap_or(0.0) / 1e6).unwrap_or_default()
    }

    /// What the name of a forward span says, as in `model_forward_bs1_seq768_ctx16_graphsF`.
    pub(super) fn forward(&self) -> Option<Forward> {
        let name = Scanner(self.name.strip_prefix("model_")?.as_bytes());
        let field = |label| name.after(label)?.number();
        let (length, context) = (field("_seq")?, field("_ctx"));
        Some(Forward { length, context, duration: self.duration() })
    }
}

/// The span of a forward pass, which is written before the pass's counters.
#[derive(Debug, Clone, Copy)]
pub(super) struct Forward {
    /// The padded query or, in the fork's decode, blocks.
    length: u32,
    context: Option<u32>,
    pub(super) duration: Duration,
}

/// Each phase has the same counters under its own prefix.
#[derive(Debug, Deserialize)]
pub(super) struct Counters {
    prompt_batch_size: Option<u32>,
    prompt_seq_len: Option<u32>,
    prompt_ctx_len: Option<u32>,
    prompt_bucket_batch_size: Option<u32>,
    prompt_bucket_seq_len: Option<u32>,
    prompt_bucket_ctx_blocks: Option<u32>,
    decode_batch_size: Option<u32>,
    decode_bucket_batch_size: Option<u32>,
    decode_bucket_ctx_blocks: Option<u32>,
    cache_num_blocks_used: Option<u32>,
    pub(super) const_block_size: Option<u32>,
    pub(super) const_cache_num_blocks: Option<u32>,
}

/// One forward pass.
#[derive(Debug, Clone, Copy)]
pub(super) struct Pass {
    pub(super) phase: Phase,
    pub(super) real: Shape,
    pub(super) bucket: Shape,
    pub(super) padded_context: bool,
}

impl Counters {
    /// Whether they belong to a forward pass.
    pub(super) fn is_pass(&self) -> bool {
        self.prompt_batch_size.or(self.decode_batch_size).is_some()
    }

    /// Whether the pass ran before there was a cache, to measure memory.
    pub(super) fn precedes_cache(&self) -> bool {
        self.decode_batch_size.is_some() && self.cache_num_blocks_used.is_none()
    }

    /// The pass that they describe, with its `span` for what older releases leave out.
    pub(super) fn pass(&self, span: Option<Forward>, block_size: u32) -> Option<Pass> {
        let pass = match self.prompt_batch_size {
            Some(batch) => self.prompt(batch, span, block_size),
            None => self.decode(span),
        };
        pass.filter(|Pass { real, bucket, .. }| {
            [real, bucket].iter().all(|shape| shape.batch > 0 && shape.query > 0)
        })
    }

    fn prompt(&self, batch: u32, span: Option<Forward>, block_size: u32) -> Option<Pass> {
        let rows = self.prompt_bucket_batch_size?;
        // It is the length of the whole block list.
        let listed = self.prompt_bucket_ctx_blocks.or_else(|| span?.context).unwrap_or(0);
        let bucket = Shape::new(rows, self.prompt_bucket_seq_len?, listed.div_ceil(rows.max(1)));
        let context = self.prompt_ctx_len.map(|tokens| tokens.div_ceil(block_size.max(1)));
        Some(Pass {
            phase: Phase::Prompt,
            real: Shape::new(batch, self.prompt_seq_len?, context.unwrap_or(bucket.blocks)),
            bucket,
            padded_context: context.is_none() && bucket.blocks > 0,
        })
    }

    fn decode(&self, span: Option<Forward>) -> Option<Pass> {
        let real = Shape::new(self.decode_batch_size?, 1, self.cache_num_blocks_used?);
        let of_span = || span.map(|span| span.context.unwrap_or(span.length));
        let blocks = self.decode_bucket_ctx_blocks.or_else(of_span).unwrap_or(real.blocks);
        let bucket = Shape::new(self.decode_bucket_batch_size?, 1, blocks);
        Some(Pass { phase: Phase::Decode, real, bucket, padded_context: false })
    }
}
