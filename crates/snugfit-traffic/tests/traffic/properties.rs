//! What must hold for any limits and any trace, tried on seeded random ones.

use std::collections::HashSet;
use std::num::NonZeroU32;
use std::ops::ControlFlow;
use std::time::Duration;

use fastrand::Rng;
use snugfit_traffic::bucketing::{Histogram, Limits, Phase, Shape};
use snugfit_traffic::{Request, Simulator, Step, Trace, TraceBuilder};

const CASES: u64 = 400;

fn limits(random: &mut Rng) -> Limits {
    let budget = random.u32(1..200);
    Limits {
        max_num_seqs: random.u32(1..12),
        max_num_batched_tokens: budget,
        max_model_len: random.u32(1..400),
        block_size: random.u32(1..24),
        num_blocks: random.u32(1..200),
        num_speculative_tokens: random.u32(..8).saturating_sub(4),
        mamba_chunk_size: if random.u8(..8) == 0 { budget } else { 0 },
        max_num_prefill_seqs: random.u32(1..5),
        decode_block_size: (random.u8(..4) == 0).then(|| random.u32(1..24)),
        sharing_factor: random.u32(1..4),
        merged_prefill: random.u8(..4) == 0,
        contiguous_pa: random.u8(..4) == 0,
    }
}

fn trace(random: &mut Rng, limits: &Limits) -> Trace {
    let per_hash = NonZeroU32::new(random.u32(1..60)).unwrap();
    let mut builder = TraceBuilder::timed().tokens_per_hash(per_hash);
    for _ in 0..30 {
        let arrival = Duration::from_millis(random.u64(..300));
        let (prompt, output) = (random.u32(..=limits.max_model_len), random.u32(..40));
        let prefix_hashes = (0..random.u32(..8)).map(|_| random.u64(..5) / 4).collect();
        builder.push(Request { prefix_hashes, ..Request::new(arrival, prompt, output) }).unwrap();
    }
    builder.build().unwrap()
}

fn simulator(limits: &Limits) -> Simulator<impl Fn(Phase, Shape) -> f64 + use<>> {
    Simulator::new(limits, |_, shape: Shape| 500.0 + f64::from(shape.query + shape.blocks) * 0.7)
}

fn for_each_case(check: impl Fn(&Limits, &Trace)) {
    for seed in 0..CASES {
        let mut random = Rng::with_seed(seed);
        let limits = limits(&mut random);
        check(&limits, &trace(&mut random, &limits));
    }
}

fn for_each_step(limits: &Limits, trace: &Trace, mut visit: impl FnMut(&Step<'_>)) {
    let visit = |step: &Step<'_>| {
        visit(step);
        ControlFlow::Continue(())
    };
    simulator(limits).run(trace, visit).unwrap();
}

#[test]
fn every_shape_is_reachable_and_counting_agrees_with_running() {
    for_each_case(|limits, trace| {
        let mut visited = Histogram::new();
        for_each_step(limits, trace, |&Step { phase, shape, .. }| {
            assert!(limits.is_reachable(phase, shape), "{phase} {shape} under {limits}");
            visited.add(phase, shape, 1);
        });
        let (traffic, _) = simulator(limits).count(trace, |_| {}).unwrap();
        assert_eq!(traffic.histogram(), visited, "{limits}");
    });
}

#[test]
fn every_request_and_token_is_accounted_for() {
    for_each_case(|limits, trace| {
        let (mut prompt_tokens, mut decodes) = (0, vec![0; trace.len() as usize]);
        let mut served = HashSet::new();
        for_each_step(limits, trace, |step| {
            for sequence in step.sequences {
                served.insert(sequence.request as usize);
                match step.phase {
                    Phase::Prompt => prompt_tokens += u64::from(sequence.new_tokens),
                    Phase::Decode => decodes[sequence.request as usize] += 1,
                }
            }
        });
        let (_, summary) = simulator(limits).count(trace, |_| {}).unwrap();
        let refused: u64 = summary.skipped.iter().map(|(_, count)| count).sum();
        assert_eq!(
            (served.len() as u64, summary.requests + refused),
            (summary.requests, trace.len())
        );
        assert_eq!(prompt_tokens + summary.cached_tokens, summary.prompt_tokens);
        for (index, request) in trace.requests().map(Result::unwrap).enumerate() {
            if served.contains(&index) && limits.num_speculative_tokens == 0 {
                assert_eq!(decodes[index], request.output_tokens.saturating_sub(1));
            }
        }
    });
}

#[test]
fn block_tables_fit_the_cache_and_add_up_to_the_shape() {
    for_each_case(|limits, trace| {
        for_each_step(limits, trace, |step| {
            for sequence in step.sequences {
                let tokens = sequence.computed + sequence.new_tokens;
                assert!(tokens <= limits.max_model_len, "{limits}");
                assert_eq!(sequence.blocks.len() as u32, limits.blocks_for(step.phase, tokens));
            }
            let ids = || step.sequences.iter().flat_map(|sequence| sequence.blocks);
            let extent = ids().max().unwrap() + 1;
            assert!(extent <= limits.cache_blocks(step.phase), "{limits}");
            if step.phase == Phase::Prompt {
                return;
            }
            let written: HashSet<_> = step.sequences.iter().map(|s| s.blocks.last()).collect();
            assert_eq!(written.len(), step.sequences.len(), "two rows write one block: {limits}");
            if limits.contiguous_pa {
                assert_eq!(step.shape.blocks, extent, "{limits}");
            } else if limits.num_speculative_tokens == 0 {
                assert_eq!(step.shape.blocks as usize, ids().count(), "{limits}");
            }
        });
    });
}

#[test]
fn the_largest_values_do_not_overflow() {
    let limits = Limits {
        max_num_seqs: 1 << 16,
        max_num_batched_tokens: 1 << 26,
        max_model_len: 1 << 26,
        block_size: 1 << 20,
        num_blocks: 1 << 26,
        num_speculative_tokens: 255,
        sharing_factor: 1 << 16,
        ..Limits::default()
    };
    let request = |arrival| Request::new(arrival, (1 << 26) - 1000, 1000);
    let trace = Trace::new([Duration::ZERO, Duration::MAX, Duration::MAX].map(request)).unwrap();
    for micros in [0.0, f64::MAX, f64::NAN] {
        let (_, summary) = Simulator::new(&limits, |_, _| micros).count(&trace, |_| {}).unwrap();
        assert_eq!(summary.requests, 3);
    }
}
