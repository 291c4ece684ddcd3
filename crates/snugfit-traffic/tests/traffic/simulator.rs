//! The scheduler, on traces small enough to work out by hand. Every step takes a millisecond.

use std::num::NonZeroU32;
use std::ops::ControlFlow;
use std::time::Duration;

use snugfit_traffic::bucketing::{Limits, Phase, Shape};
use snugfit_traffic::{Pace, Request, Simulator, Skip, Summary, Trace, TraceBuilder};

const SMALL: Limits = Limits {
    max_num_seqs: 4,
    max_num_batched_tokens: 100,
    max_model_len: 1000,
    block_size: 10,
    num_blocks: 1000,
    num_speculative_tokens: 0,
    mamba_chunk_size: 0,
    max_num_prefill_seqs: 1,
    decode_block_size: None,
    sharing_factor: 3,
    merged_prefill: false,
    contiguous_pa: false,
};

type Plain = Simulator<fn(Phase, Shape) -> f64>;

fn server(limits: Limits) -> Plain {
    Simulator::new(&limits, |_, _| 1000.0)
}

fn request(millis: u64, prompt: u32, output: u32) -> Request {
    Request::new(Duration::from_millis(millis), prompt, output)
}

/// Requests that wait from the start, in this order. A hash stands for 20 tokens.
fn queue(requests: &[(u32, u32, &[u64])]) -> Trace {
    let mut builder = TraceBuilder::untimed().tokens_per_hash(NonZeroU32::new(20).unwrap());
    for &(prompt, output, hashes) in requests {
        builder
            .push(Request { prefix_hashes: hashes.into(), ..request(0, prompt, output) })
            .unwrap();
    }
    builder.build().unwrap()
}

/// The steps in order, as `p1x100x0` for a prompt and `d2x7` for a decode.
fn steps(simulator: &Plain, trace: &Trace) -> (String, Summary) {
    let mut steps = Vec::new();
    let summary = simulator.run(trace, |step| {
        let Shape { batch, query, blocks } = step.shape;
        steps.push(match step.phase {
            Phase::Prompt => format!("p{batch}x{query}x{blocks}"),
            Phase::Decode => format!("d{batch}x{blocks}"),
        });
        ControlFlow::Continue(())
    });
    (steps.join(" "), summary.unwrap())
}

#[test]
fn a_long_prompt_runs_in_chunks_and_its_last_yields_the_first_token() {
    let (steps, _) = steps(&server(SMALL), &queue(&[(249, 3, &[])]));
    assert_eq!(steps, "p1x100x0 p1x100x10 p1x49x20 d1x25 d1x26");
}

#[test]
fn a_request_joins_a_running_batch_and_decodes_take_their_budget_first() {
    let trace = Trace::new([request(0, 10, 6), request(2, 120, 2)]).unwrap();
    let (steps, _) = steps(&server(SMALL), &trace);
    assert_eq!(steps, "p1x10x0 d1x2 d1x2 p1x99x0 d1x2 p1x21x10 d2x15 d1x2");
}

#[test]
fn speed_divides_arrival_times() {
    let trace = Trace::new([request(0, 5, 1), request(1000, 5, 1)]).unwrap();
    let (_, summary) = steps(&server(SMALL).pace(Pace::Speed(4.0)), &trace);
    assert_eq!(summary.duration, Duration::from_millis(251));
}

#[test]
fn a_request_waits_for_a_seat_or_for_room_in_the_cache() {
    let trace = queue(&[(40, 2, &[]), (30, 2, &[])]);
    assert_eq!(steps(&server(SMALL), &trace).0, "p1x40x0 p1x30x0 d2x9");
    for limits in [Limits { max_num_seqs: 1, ..SMALL }, Limits { num_blocks: 8, ..SMALL }] {
        assert_eq!(steps(&server(limits), &trace).0, "p1x40x0 d1x5 p1x30x0 d1x4");
    }
}

#[test]
fn a_closed_loop_ignores_times_and_replaces_each_request_that_ends() {
    let trace = Trace::new([request(0, 5, 4), request(9000, 6, 2), request(9001, 7, 2)]).unwrap();
    let simulator = server(SMALL).pace(Pace::Concurrency(NonZeroU32::new(2).unwrap()));
    assert_eq!(steps(&simulator, &trace).0, "p1x5x0 p1x6x0 d2x2 d1x1 p1x7x0 d2x2");
}

#[test]
fn requests_that_the_server_would_refuse_are_counted() {
    let trace =
        queue(&[(0, 1, &[]), (999, 2, &[]), (u32::MAX, u32::MAX, &[]), (600, 1, &[]), (5, 0, &[])]);
    let (steps, summary) = steps(&server(Limits { num_blocks: 50, ..SMALL }), &trace);
    assert_eq!((steps.as_str(), summary.requests), ("p1x5x0", 1));
    let expected = [(Skip::TooLong, 2), (Skip::LargerThanCache, 1), (Skip::EmptyPrompt, 1)];
    assert!(summary.skipped.iter().eq(expected));
}

#[test]
fn a_cached_prefix_is_context_and_counts_once_for_each_user() {
    let trace = queue(&[(45, 2, &[1, 2, 3]), (45, 2, &[1, 2, 4]), (25, 2, &[2, 2])]);
    let (steps, summary) = steps(&server(Limits { num_blocks: 9, ..SMALL }), &trace);
    assert_eq!(steps, "p1x45x0 p1x5x4 p1x25x0 d3x13");
    assert_eq!((summary.prompt_tokens, summary.cached_tokens), (115, 40));
}

#[test]
fn the_last_token_of_a_cached_prompt_is_computed_again() {
    let trace = queue(&[(40, 1, &[1, 2]), (40, 1, &[1, 2])]);
    assert_eq!(steps(&server(SMALL), &trace).0, "p1x40x0 p1x10x3");
}

#[test]
fn the_least_recently_used_prefix_is_evicted() {
    let trace =
        queue(&[1, 2, 1, 3, 1, 2].each_ref().map(|hash| (21, 1, std::slice::from_ref(hash))));
    let limits = Limits { max_num_seqs: 1, num_blocks: 5, ..SMALL };
    assert_eq!(steps(&server(limits), &trace).0, "p1x21x0 p1x21x0 p1x1x2 p1x21x0 p1x1x2 p1x21x0");
}

#[test]
fn sharing_beyond_the_factor_is_held_back_and_reported() {
    let trace = queue(&[(41, 2, &[1, 2][..]); 2]);
    let limits = Limits { num_blocks: 6, sharing_factor: 1, ..SMALL };
    let (steps, summary) = steps(&server(limits), &trace);
    assert_eq!((steps.as_str(), summary.limited_by_sharing), ("p1x41x0 d1x5 p1x1x4 d1x5", true));
}

#[test]
fn fresh_prompts_share_a_step_as_rows_or_merged() {
    let trace = queue(&[(30, 1, &[]), (20, 1, &[]), (10, 1, &[]), (25, 1, &[])]);
    let run = |limits| steps(&server(limits), &trace).0;
    assert_eq!(run(Limits { max_num_prefill_seqs: 2, ..SMALL }), "p2x30x0 p2x25x0");
    // A fourth row of 30 tokens would pass the budget.
    assert_eq!(run(Limits { max_num_prefill_seqs: 4, ..SMALL }), "p3x30x0 p1x25x0");
    assert_eq!(run(Limits { merged_prefill: true, ..SMALL }), "p1x85x0");
    let mamba = Limits { max_num_prefill_seqs: 4, mamba_chunk_size: 10, ..SMALL };
    assert_eq!(run(mamba), "p1x30x0 p1x20x0 p1x10x0 p1x25x0");
}

#[test]
fn a_prompt_with_context_runs_alone() {
    let trace = queue(&[(110, 1, &[]), (20, 1, &[]), (10, 1, &[])]);
    let (steps, _) = steps(&server(Limits { merged_prefill: true, ..SMALL }), &trace);
    assert_eq!(steps, "p1x100x0 p1x10x10 p1x30x0");
}

#[test]
fn contiguous_attention_reads_up_to_the_highest_block_and_shares_none() {
    let trace = queue(&[(45, 2, &[1, 2]), (25, 3, &[1, 2])]);
    let (steps, _) = steps(&server(Limits { contiguous_pa: true, ..SMALL }), &trace);
    assert_eq!(steps, "p1x45x0 p1x25x0 d2x8 d1x8");
}

#[test]
fn contiguous_blocks_are_packed_once_the_gaps_are_large() {
    let limits = Limits { contiguous_pa: true, max_num_batched_tokens: 1000, ..SMALL };
    let (steps, _) = steps(&server(limits), &queue(&[(495, 2, &[]), (25, 3, &[])]));
    assert_eq!(steps, "p1x495x0 p1x25x0 d2x53 d1x3");
}

#[test]
fn speculation_adds_rows_and_accepted_drafts_save_steps() {
    let simulator = server(Limits { num_speculative_tokens: 2, ..SMALL });
    let run = |rate| steps(&simulator.clone().acceptance_rate(rate), &queue(&[(8, 4, &[])])).0;
    assert_eq!(run(1.0), "p1x8x0 d3x4");
    assert_eq!(run(0.0), "p1x8x0 d3x4 d3x5 d3x6");
}

#[test]
fn each_phase_counts_blocks_of_its_own_size() {
    let limits = Limits { block_size: 50, decode_block_size: Some(10), ..SMALL };
    assert_eq!(steps(&server(limits), &queue(&[(125, 2, &[])])).0, "p1x100x0 p1x25x2 d1x13");
}

#[test]
fn counts_by_one_number_agree_with_the_steps() {
    let trace = Trace::new([request(0, 10, 6), request(2, 120, 2)]).unwrap();
    let counts = server(SMALL).count(&trace, |_| {}).unwrap().0.counts();
    assert!(counts.step_tokens.iter().eq([(1, 2), (2, 1), (10, 1), (22, 1), (100, 1)]));
    assert!(counts.mixed_step_tokens.iter().eq([(10, 1), (22, 1), (100, 1)]));
    assert!(counts.prompt_lengths.iter().eq([(10, 1), (120, 1)]));
    assert!(counts.longest_sequences.iter().eq([(16, 4), (128, 1)]));
}

#[test]
fn settings_out_of_range_are_named() {
    let refusal = |simulator: Plain| simulator.count(&queue(&[]), |_| {}).unwrap_err().to_string();
    assert!(refusal(server(SMALL).pace(Pace::Speed(0.0))).starts_with("the speed is 0"));
    assert!(refusal(server(SMALL).acceptance_rate(f64::NAN)).starts_with("the acceptance rate"));
    assert!(refusal(server(Limits { block_size: 0, ..SMALL })).starts_with("block_size is 0"));
}
