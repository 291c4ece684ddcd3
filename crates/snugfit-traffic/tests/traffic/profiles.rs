//! The JSON of vllm-gaudi's profiler.

use std::time::Duration;

use snugfit_traffic::bucketing::Phase::Prompt;
use snugfit_traffic::bucketing::Shape;
use snugfit_traffic::{Event, EventParser, Format, Skip};

use crate::support::{events, gzip, listed, read, skipped};

fn span(name: &str, ts: u32, dur: u32) -> String {
    format!(
        r#"{{"pid": 5, "ph": "X", "name": "{name}", "ts": {ts}.0, "dur": {dur}.0, "args": null}},"#
    )
}

fn counter(ts: u32, args: &str) -> String {
    format!(r#"{{"pid": 5, "ph": "C", "name": "utils", "ts": {ts}.0, "args": {{{args}}}}},"#)
}

/// The real shape has its context in tokens.
fn prompt(ts: u32, [batch, query, context]: [u32; 3], [rows, length, blocks]: [u32; 3]) -> String {
    let listed = rows * blocks;
    let args = format!(
        r#""prompt_bucket_batch_size": {rows}, "prompt_batch_size": {batch},
        "prompt_bucket_seq_len": {length}, "prompt_bucket_ctx_blocks": {listed},
        "prompt_seq_len": {query}, "prompt_ctx_len": {context}, "cache_num_blocks_used": 6"#
    );
    span(&format!("model_forward_bs{rows}_seq{length}_ctx{listed}_graphsF"), ts, 3_000_000)
        + &counter(ts, &args.replace('\n', ""))
}

fn decode(ts: u32, [batch, used]: [u32; 2], [rows, blocks]: [u32; 2]) -> String {
    let args = format!(
        r#""decode_bucket_batch_size": {rows}, "decode_batch_size": {batch},
        "decode_bucket_ctx_blocks": {blocks}, "decode_seq_len": 2749,
        "decode_batch_token_utilization": 1012.25, "cache_num_blocks_used": {used}"#
    );
    counter(ts, &args.replace('\n', ""))
}

fn warm_up_passes() -> String {
    let constants = r#""const_cache_num_blocks": 6000, "const_block_size": 256, "prompt_seq_len""#;
    let first =
        prompt(10, [1, 1024, 3072], [1, 1024, 12]).replace(r#""prompt_seq_len""#, constants);
    format!("[{first}{}{}", prompt(20, [1, 512, 0], [1, 512, 0]), decode(30, [4, 64], [4, 64]))
}

fn profile() -> String {
    [
        warm_up_passes(),
        span("warmup", 5, 6_000_000),
        prompt(7_000_000, [1, 700, 2049], [1, 1024, 12]),
        decode(7_000_100, [3, 33], [4, 64]),
        prompt(7_000_200, [2, 300, 1024], [2, 512, 8]),
        prompt(7_000_300, [2, 300, 1024], [2, 512, 8]),
    ]
    .concat()
}

const REAL: [&str; 3] = ["prompt (1, 700, 9) x1", "prompt (2, 300, 4) x2", "decode (3, 1, 33) x1"];

#[test]
fn real_shapes_are_counted_and_warm_up_is_not() {
    let input = read(profile());
    assert_eq!((input.format, input.traffic.padded_only), (Format::Profile, false));
    assert_eq!(listed(&input.traffic.histogram()), REAL);
    assert_eq!(
        listed(&input.server.used),
        ["prompt (1, 1024, 12) x1", "prompt (2, 512, 8) x2", "decode (4, 1, 64) x1"]
    );
    assert_eq!(skipped(&input), [(Skip::WarmUp, 3)]);
}

#[test]
fn warm_up_shows_the_buckets_and_limits_and_so_the_misses() {
    let server = read(profile()).server;
    assert_eq!((server.plan.unwrap().len(), server.seconds_per_graph), (3, Some(2.0)));
    assert_eq!(
        server.limits.build().unwrap().to_string(),
        "4 sequences, 1024 batched tokens, model length 4096, 6000 blocks of 256 tokens, \
         sharing factor 3"
    );
    assert_eq!(listed(&server.misses), ["prompt (2, 300, 4) x2"]);
    let (bucket, stall) = (Shape::new(2, 512, 8), Some(Duration::from_secs(3)));
    let mut late = events(profile(), 4096);
    late.retain(|event| matches!(event, Event::LateCompile { .. }));
    assert_eq!(late, [Event::LateCompile { phase: Prompt, bucket, stall }]);
}

#[test]
fn it_can_be_cut_off_anywhere() {
    let whole = profile() + &decode(8_000_000, [1, 1], [4, 64]);
    for end in profile().len() + 1..whole.len() - 1 {
        let input = read(&whole[..end]);
        assert_eq!(listed(&input.traffic.histogram()), REAL);
        assert_eq!(input.traffic.skipped.count(Skip::CutOff), 1);
    }
}

#[test]
fn it_can_be_closed_reformatted_or_inside_a_pytorch_trace() {
    let closed = profile().trim_end_matches(',').to_owned() + "]";
    let value: serde_json::Value = serde_json::from_str(&closed).unwrap();
    let foreign = r#"{"ph": "X", "name": "aten::mm", "pid": "Spans", "ts": 1, "dur": 2, "args": {"a": [1]}},"#;
    let full = format!(
        r#"{{"schemaVersion": 1, "traceEvents": [{foreign}{}, "traceName": "t"}}"#,
        &closed[1..]
    );
    for text in [gzip(&closed), format!("{value:#}").into(), full.into()] {
        assert_eq!(listed(&read(text).traffic.histogram()), REAL);
    }
}

#[test]
fn a_damaged_event_is_located_and_the_rest_are_read() {
    let input = read(profile().replace(r#""decode_batch_size": 3"#, r#""decode_batch_size": ?"#));
    assert_eq!(listed(&input.traffic.histogram()), REAL[..2]);
    let start = profile().find(r#"{"pid": 5, "ph": "C", "name": "utils", "ts": 7000100"#).unwrap();
    assert_eq!(input.traffic.skipped.first_malformed(), Some((1, start + 1)));
}

#[test]
fn older_releases_have_padded_blocks_only_in_span_names() {
    let old = [
        span("model_forward_bs1_seq768_ctx16_graphsF", 1, 1),
        counter(
            1,
            r#""prompt_bucket_batch_size": 1, "prompt_batch_size": 1,
               "prompt_bucket_seq_len": 768, "prompt_seq_len": 700"#,
        ),
        span("model_decode_bs8_seq320_graphsT", 2, 1),
        counter(
            2,
            r#""decode_bucket_batch_size": 8, "decode_batch_size": 5, "cache_num_blocks_used": 300"#,
        ),
    ];
    let input = read(format!("[{}", old.concat()));
    assert_eq!(
        listed(&input.traffic.histogram()),
        ["prompt (1, 700, 16) x1", "decode (5, 1, 300) x1"]
    );
    assert_eq!(listed(&input.server.used), ["prompt (1, 768, 16) x1", "decode (8, 1, 320) x1"]);
    assert!(input.traffic.padded_only);
}

#[test]
fn joined_profiles_each_lose_their_own_warm_up() {
    let input = read(profile().repeat(2));
    assert_eq!((input.server.starts, input.traffic.steps()), (2, 8));
}

#[test]
fn the_size_of_the_pieces_makes_no_difference() {
    let whole = events(profile(), usize::MAX);
    [1, 2, 3, 50, 700].into_iter().for_each(|size| assert_eq!(events(profile(), size), whole));
}

#[test]
fn a_damaged_record_is_counted_alike_wherever_a_piece_ends() {
    for damaged in ["{\"ts\": 1, \"ts\"  \n\n: 2},", "{\"ts\": \"soon\"  \n\n more},"] {
        let text = profile() + damaged;
        let skipped = |cut| {
            let mut parser = EventParser::profile();
            for piece in <[_; 2]>::from(text.as_bytes().split_at(cut)) {
                parser.push(piece, drop).unwrap();
            }
            parser.finish(drop);
            parser.skipped()
        };
        assert_eq!(skipped(0).count(Skip::Malformed), 1);
        (profile().len()..text.len()).for_each(|cut| assert_eq!(skipped(cut), skipped(0), "{cut}"));
    }
}

#[test]
fn a_follower_holds_passes_back_until_they_look_like_traffic() {
    let mut parser = EventParser::new();
    let mut steps_after = |text: String| {
        let mut steps = 0;
        let mut count = |event| steps += u32::from(matches!(event, Event::Step { .. }));
        parser.push(text.as_bytes(), &mut count).unwrap();
        parser.catch_up(&mut count);
        steps
    };
    assert_eq!(steps_after(warm_up_passes()), 0);
    assert_eq!(steps_after(decode(40, [3, 33], [4, 64])), 4);
}
