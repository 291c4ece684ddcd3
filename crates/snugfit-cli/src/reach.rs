//! Traffic that goes beyond a plan or beyond the limits.

use std::collections::BTreeMap;

use snugfit::bucketing::{Histogram, Limits, Phase, Plan, Shape};
use snugfit::traffic::Server;

use crate::prose::counted;

/// The most blocks of any decode bucket. vllm-gaudi pads no step that has more.
pub(crate) fn decode_top(plan: &Plan) -> u32 {
    plan.decode.iter().map(|bucket| bucket.blocks).max().unwrap_or(0)
}

/// The real shapes that a server had no bucket for. Over the decode cliff it logs no miss, only
/// the compile.
pub(crate) fn logged_misses(server: &Server) -> Histogram {
    let top = server.plan.as_ref().map_or(0, decode_top);
    let over_cliff = server.late_compiles.iter_unsorted().filter(|&(phase, shape, _)| {
        phase == Phase::Decode && shape.blocks > top && server.misses.count(phase, shape) == 0
    });
    server.misses.iter_unsorted().chain(over_cliff).collect()
}

/// Cuts padded prompts down to the limits. An engine's bucket can be larger than any real step.
pub(crate) fn trim_padding(padded: &Histogram, limits: &Limits) -> Histogram {
    let trim = |(phase, mut shape, count): (Phase, Shape, u64)| {
        if phase == Phase::Prompt {
            if shape.query <= limits.max_num_batched_tokens {
                shape.query = shape.query.min(limits.longest_query(1));
            }
            if shape.blocks <= limits.most_prompt_blocks(0) {
                shape.blocks = shape.blocks.min(limits.most_prompt_blocks(shape.query));
            }
        }
        (phase, shape, count)
    };
    padded.iter_unsorted().map(trim).collect()
}

/// The smallest sharing factor that allows the steps which only that factor rules out.
pub(crate) fn sharing_factor(steps: &Histogram, limits: &Limits) -> u32 {
    let needed = |(phase, shape, _)| match exceeded(limits, phase, shape) {
        Some((SHARING_FACTOR, factor)) => Some(factor),
        _ => None,
    };
    steps.iter_unsorted().filter_map(needed).fold(limits.sharing_factor, u32::max)
}

/// Says how many steps are beyond the limits, if any are, and which flags would allow them.
pub(crate) fn warning(steps: &Histogram, limits: &Limits) -> Option<String> {
    let (mut beyond, mut largest, mut flags) = (0_u64, None, BTreeMap::new());
    for (phase, shape, count) in steps.iter_unsorted() {
        let Some((flag, value)) = exceeded(limits, phase, shape) else { continue };
        beyond = beyond.saturating_add(count);
        largest = largest.max(Some((phase, shape)));
        let needed = flags.entry(flag).or_insert(value);
        *needed = value.max(*needed);
    }
    let (phase, shape) = largest?;
    let flags: Vec<_> = flags.iter().map(|(flag, value)| format!("{flag} {value}")).collect();
    Some(format!(
        "these limits rule out {} of the input, such as the {phase} shape {shape}. If the server \
         runs such steps, pass at least {}",
        counted(beyond, "step"),
        flags.join(" ")
    ))
}

const SHARING_FACTOR: &str = "--sharing-factor";

/// The first limit that rules a shape out, and the least value that would not.
fn exceeded(limits: &Limits, phase: Phase, shape: Shape) -> Option<(&'static str, u32)> {
    if limits.is_reachable(phase, shape) {
        return None;
    }
    let Shape { batch, query, blocks } = shape;
    let repeats = limits.tokens_per_decode();
    let sequences = if phase == Phase::Decode { batch.div_ceil(repeats) } else { batch };
    let tokens = batch.saturating_mul(query);
    let filled = |blocks: u32| {
        blocks.saturating_sub(1).saturating_mul(limits.block_size_for(phase)).saturating_add(1)
    };
    let blocks_each = blocks.div_ceil(batch.max(1));
    Some(match phase {
        _ if sequences > limits.max_num_seqs => ("--max-num-seqs", sequences),
        Phase::Prompt if batch > limits.largest_batch(phase) => ("--max-num-prefill-seqs", batch),
        Phase::Prompt if tokens > limits.max_num_batched_tokens => {
            ("--max-num-batched-tokens", tokens)
        }
        Phase::Prompt if blocks == 0 => ("--max-model-len", query),
        // Rows with context never share a step, under any limits.
        Phase::Prompt if batch > 1 => return None,
        Phase::Prompt => ("--max-model-len", filled(blocks).saturating_add(query)),
        Phase::Decode if limits.contiguous_pa => {
            ("--num-blocks", limits.blocks_for(Phase::Prompt, filled(blocks)))
        }
        Phase::Decode if filled(blocks_each) > limits.max_model_len => {
            ("--max-model-len", filled(blocks_each))
        }
        Phase::Decode => {
            let counted_once = blocks.div_ceil(repeats.min(batch).max(1));
            (SHARING_FACTOR, counted_once.max(sequences).div_ceil(limits.cache_blocks(phase)))
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_named_limit_is_the_least_that_allows_the_step() {
        let limits = Limits::default();
        let cases = [
            (Phase::Decode, [300, 1, 300], ("--max-num-seqs", 300)),
            (Phase::Decode, [2, 1, 514], ("--max-model-len", 32_769)),
            (Phase::Decode, [200, 1, 12_289], (SHARING_FACTOR, 4)),
            (Phase::Prompt, [1, 4096, 0], ("--max-num-batched-tokens", 4096)),
            (Phase::Prompt, [2, 128, 0], ("--max-num-prefill-seqs", 2)),
            (Phase::Prompt, [1, 2048, 241], ("--max-model-len", 32_769)),
        ];
        for (phase, shape, expected) in cases {
            assert_eq!(exceeded(&limits, phase, shape.into()), Some(expected), "{shape:?}");
        }
        assert_eq!(exceeded(&limits, Phase::Decode, Shape::new(200, 1, 12_288)), None);
    }
}
