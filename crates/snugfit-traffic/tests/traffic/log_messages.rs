//! Each message of a log, in the spelling of each release.

use std::time::Duration;

use snugfit_traffic::bucketing::Phase::{Decode, Prompt};
use snugfit_traffic::bucketing::{LimitsBuilder, Plan, Shape};
use snugfit_traffic::{Event, Format, Skip};

use crate::support::{events, listed, padded_step, read, skipped};

#[test]
fn a_prompt_pass_reports_batch_times_blocks() {
    let log = "[fwd] ('prompt', 2, 512, 16)\n[fwd] ('decode', 8, 1, 320)";
    assert_eq!(
        events(log, 7),
        [padded_step(Prompt, [2, 512, 8]), padded_step(Decode, [8, 1, 320])]
    );
    assert!(read(log).traffic.padded_only);
}

#[test]
fn every_spelling_of_a_shape_that_was_not_warmed_is_read() {
    let spellings = [
        ("('prompt', 2, 768, 16)", "prompt (2, 768, 8) x1"),
        ("(prompt, 2, 768)", "prompt (2, 768, 0) x1"),
        ("('prefix_prefill', 1, 768, 16)", "prompt (1, 768, 16) x1"),
        ("('prefill', 1, 768, 0)", "prompt (1, 768, 0) x1"),
        ("('decode', 8, 1, 320)", "decode (8, 1, 320) x1"),
        ("(decode, 8, 1, 320)", "decode (8, 1, 320) x1"),
        ("('decode', 8, 320)", "decode (8, 1, 320) x1"),
        ("('decode', 8, 320, 320)", "decode (8, 1, 320) x1"),
        ("rank (3, 'decode', 8, 1, 320)", "decode (8, 1, 320) x1"),
    ];
    for (tuple, expected) in spellings {
        let server = read(format!("Configuration: {tuple} was not warmed-up!")).server;
        assert_eq!(listed(&server.late_compiles), [expected], "{tuple}");
    }
}

#[test]
fn unified_attention_is_counted_as_unsupported() {
    let input = read(
        "Generated 1 unified buckets [query, shared_blocks, unique_blocks]: [(8, 0, 8)]\n\
         Configuration: ('c-u', 512, 0, 128, 8) was not warmed-up!\n\
         Configuration: (query, shared_blocks, unique_blocks) (8, 0, 8) was not warmed-up!\n",
    );
    assert_eq!(skipped(&input), [(Skip::Unified, 3)]);
    assert!(input.server.late_compiles.is_empty());
}

#[test]
fn a_miss_counts_once_however_it_is_told() {
    let server = read(
        "Generated 1 prompt buckets [bs, query, num_blocks]: [(1, 2048, 8)]\n\
         Generated 1 decode buckets [bs, query, num_blocks]: [(16, 1, 512)]\n\
         Warmup finished in 9 secs, allocated 1 GiB of device memory\n\
         Prompt bucket for (1, 3000, 70) was not prepared. Adding new bucket: (1, 2048, 64)\n\
         Prompt bucket for (1, 90, 9) was not previously warmed up\n\
         Configuration: ('prompt', 1, 2048, 64) was not warmed-up!\n\
         Configuration: ('prompt', 1, 96, 32) was not warmed-up!\n\
         Configuration: ('prompt', 1, 2048, 8) was not warmed-up!\n",
    )
    .server;
    assert_eq!(listed(&server.misses), ["prompt (1, 90, 9) x1", "prompt (1, 3000, 70) x1"]);
    assert_eq!(server.late_compiles.total(), 3);
}

#[test]
fn each_step_past_the_largest_decode_bucket_is_a_miss() {
    let creep = (13_465..13_565)
        .map(|blocks| format!("Configuration: ('decode', 16, 1, {blocks}) was not warmed-up!\n"));
    let list = "Generated 1 decode buckets [bs, query, num_blocks]: [(16, 1, 13464)]\n";
    let server = read(list.to_owned() + &creep.collect::<String>()).server;
    assert_eq!((server.misses.len(), server.late_compiles.len()), (100, 100));
}

#[test]
fn bucket_lists_of_every_release_are_read() {
    let plan = |prompt: &[[u32; 3]], decode: [u32; 3]| {
        Some(Plan::new(prompt.iter().copied().map(Shape::from), [Shape::from(decode)]))
    };
    let logs = [
        (
            "Generated 2 prompt buckets [bs, query, num_blocks]: [(1, 256, 0), (1, 9000, 0)]\n\
             Generated 1 prompt buckets [bs, query, num_blocks]: [(1, 256, 0)]\n\
             Generated 1 spec decode buckets [bs, query, num_blocks]: [(16, 1, 512)]\n\
             Generated 1 decode buckets [bs, query, num_blocks]: [(4, 1, 64)]\n",
            plan(&[[1, 256, 0]], [4, 1, 64]),
        ),
        (
            "Generated 1 prompt buckets [bs, seq]: [(2, 256)]\n\
             Generated 1 prefix_prefill buckets [bs, seq, ctx]: [(1, 256, 4)]\n\
             Generated 1 decode buckets [bs, total_blocks]: [(4, 128)]\n",
            plan(&[[1, 256, 4], [2, 256, 0]], [4, 1, 128]),
        ),
        (
            "Generated 1 prompt buckets: [(1, 256)]\n\
             Decode bucket config (min, step, max_warmup) bs:(1, 32, 4), seq:(128, 128, 256)\n\
             Generated 1 decode buckets: [(4, 256)]\n",
            plan(&[[1, 256, 0]], [4, 1, 8]),
        ),
    ];
    for (log, expected) in logs {
        let server = read(log).server;
        assert_eq!((server.plan, server.starts), (expected, 1), "{log}");
    }
}

#[test]
fn a_truncated_list_is_located_and_not_used() {
    let input = read(
        "Generated 1 decode buckets [bs, query, num_blocks]: [(4, 1, 64)]\n\
         INFO Generated 3 prompt buckets [bs, query, num_blocks]: [(1, 256, 0), (1, 512, 0)]\n",
    );
    assert_eq!(input.server.plan, None);
    assert_eq!(input.traffic.skipped.first_malformed(), Some((2, 6)));
}

#[test]
fn stated_limits_beat_implied_ones() {
    let config = "\
        Prompt bucket config (min, step, max_warmup, limit) bs:[1, 2, 4, 3], query:[256, 256, 4096, 12], blocks:[0, 1, 48, 7]\n\
        Generated 3 prompt buckets [bs, query, num_blocks]: [(1, 256, 0), (1, 256, 63), (1, 4096, 48)]\n\
        Decode bucket config (min, step, max_warmup, limit) bs:[1, 2, 16, 5], block:[1, 16, 2048, 12]\n";
    let implied = LimitsBuilder {
        max_num_seqs: Some(16),
        max_num_batched_tokens: Some(4096),
        max_model_len: Some(16_384),
        block_size: Some(256),
        max_num_prefill_seqs: Some(4),
        ..LimitsBuilder::default()
    };
    assert_eq!(read(config).server.limits, implied);

    let stated = "\
        non-default args: {'mamba_block_size': 8, 'max_num_seqs': 24, 'speculative_config': {'num_speculative_tokens': 3}}\n\
        Using max model len 999\n\
        Initializing a V1 LLM engine (v0.1) with config: model='m', max_seq_len=16300, seed=0\n\
        INFO [runtime.py:32]     use_contiguous_pa: True\n\
        Usable num_blocks: 5000, actual allocated num_blocks (max across layers): 5001\n";
    let expected = LimitsBuilder {
        max_num_seqs: Some(24),
        max_model_len: Some(16_300),
        num_speculative_tokens: Some(3),
        contiguous_pa: Some(true),
        num_blocks: Some(5000),
        ..implied
    };
    assert_eq!(read(format!("{stated}{config}")).server.limits, expected);
}

#[test]
fn a_variable_that_narrows_an_axis_does_not_narrow_the_limit() {
    let log = "VLLM_DECODE_BS_BUCKET_MAX=16 (default:256)\n\
               Decode bucket config (min, step, max_warmup) bs:[1, 32, 16], blocks:[1, 128, 2048]\n\
               # HPU blocks: 5000, # CPU blocks: 0\n";
    let limits = read(log).server.limits;
    assert_eq!((limits.max_num_seqs, limits.num_blocks), (Some(256), Some(5000)));
}

#[test]
fn the_cost_of_a_graph_is_known_even_if_warm_up_never_ends() {
    let finished = "Generated 3 prompt buckets: [(1, 128), (1, 256), (1, 512)]\n\
                    Generated 1 decode buckets: [(1, 128)]\n\
                    Warmup finished in 10 secs, allocated 2.5 GiB of device memory\n";
    let server = read(finished).server;
    assert_eq!(
        (server.seconds_per_graph, server.bytes_per_graph),
        (Some(2.5), Some(671_088_640.0))
    );

    let bar = "Prompt warmup processing:   0%|   | 0/126 [00:00<?, ?item/s]\r\
               Prompt warmup processing:  48%|██ | 60/126 [14:00<15:24, 14.00s/item, 59/126]\r\
               Prompt warmup processing:  49%|██ | 61/126 [1";
    let stamped = "INFO 03-04 23:59:50 runner.py:7] [Warmup][Graph/Prompt][1/40] batch_size:2\n\
                   INFO 03-05 00:00:18 runner.py:7] [Warmup][Graph/Prompt][3/40] batch_size:1\n\
                   INFO 03-05 00:09:00 runner.py:7] [Warmup][Graph/Multimodal(image)][1/2] batch_size:1\n";
    for log in [bar, stamped] {
        assert_eq!(read(log).server.seconds_per_graph, Some(14.0), "{log}");
    }
    let elapsed = Some(Duration::from_secs(840));
    assert_eq!(
        events(bar, 9)[1],
        Event::WarmingUp { phase: Prompt, done: 60, total: 126, elapsed }
    );
}

const ITERATIONS: &str = "\
    Engine 000: Iteration(57): 1 context requests, 900 context tokens, 6 generation requests, 6 generation tokens, iteration elapsed time: 48.20 ms\n\
    Iteration(58): 0 context requests, 0 context tokens, 7 generation requests, 7 generation tokens\n\
    Iteration(59): 0 context requests, 0 context tokens, 0 generation requests, 0 generation tokens (dummy)\n";
const TABLE: &str = "\
    INFO [cuda_graph.py:1] | Unpadded Tokens | Padded Tokens | Num Paddings | Runtime Mode | Count |\n\
    INFO [cuda_graph.py:1] |-----------------|---------------|--------------|--------------|-------|\n\
    INFO [cuda_graph.py:1] | 11              | 16            | 5            | FULL         | 230   |\n\
    llm-1  | | 600 | 600 | 0 | NONE | 2 |\n";

#[test]
fn iteration_lines_and_cuda_graph_tables_give_token_counts() {
    let input = read(ITERATIONS);
    assert_eq!(input.format, Format::Log);
    assert!(input.traffic.shapeless.iter().eq([(7, 1), (906, 1)]));
    assert!(input.traffic.counts().mixed_step_tokens.iter().eq([(906, 1)]));

    let traffic = read(TABLE.repeat(2)).traffic;
    assert!(traffic.shapeless.iter().eq([(11, 460), (600, 4)]));
    assert_eq!(traffic.counts().step_tokens, traffic.shapeless);
}

#[test]
fn steps_told_in_two_ways_count_once() {
    let traffic = read(format!("{ITERATIONS}{TABLE}")).traffic;
    assert_eq!((traffic.steps(), traffic.skipped.count(Skip::Repeated)), (2, 232));
    let traffic = read(format!("{ITERATIONS}[fwd] ('decode', 8, 1, 64)\n")).traffic;
    assert_eq!((traffic.steps(), traffic.counts().step_tokens.total()), (1, 2));
}
