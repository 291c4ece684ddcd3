//! What surrounds a log's messages: prefixes, ranks, warm-up and restarts.

use snugfit_traffic::bucketing::Phase::Decode;
use snugfit_traffic::{Event, EventParser, Format, Skip};

use crate::support::{events, listed, padded_step, read, refusal, skipped};

const PASS: &str = "[fwd] ('decode', 8, 1, 320)";

/// A whole start of one process, which then serves two steps and misses once.
fn start(prefix: &str, batch: u32) -> Vec<String> {
    let lines = [
        format!(
            "Decode bucket config (min, step, max_warmup) bs:[1, 32, {batch}], blocks:[1, 8, 64]"
        ),
        "Generated 1 prompt buckets [bs, query, num_blocks]: [(1, 256, 0)]".to_owned(),
        format!("Generated 1 decode buckets [bs, query, num_blocks]: [({batch}, 1, 64)]"),
        format!("[fwd] ('decode', {batch}, 1, 64)"),
        "Warmup finished in 8 secs, allocated 64 MiB of device memory".to_owned(),
        format!("[fwd] ('decode', {batch}, 1, 64)"),
        format!("[fwd] ('decode', {batch}, 1, 65)"),
        format!("Configuration: ('decode', {batch}, 1, 65) was not warmed-up!"),
    ];
    lines.map(|line| format!("{prefix} INFO 03-04 10:00:01 [a.py:1] {line}\n")).into()
}

/// The lines of both, with the second `lag` lines behind.
fn interleave(first: Vec<String>, second: Vec<String>, lag: usize) -> String {
    let mut lines: Vec<_> =
        first.into_iter().zip(0..).chain(second.into_iter().zip(lag..)).collect();
    lines.sort_by_key(|&(_, time)| time);
    lines.into_iter().map(|(line, _)| line).collect()
}

#[test]
fn a_message_is_found_in_any_envelope() {
    let envelopes: [&[u8]; 9] = [
        b"INFO 03-04 10:00:01 hpu_model_runner.py:700] @",
        b"(VllmWorkerProcess pid=311) WARNING 03-04 10:00:01 [hpu_model_runner.py:1200] @",
        b"(VllmWorker rank=2 pid=312) INFO 03-04 10:00:01 [common.py:90] @\r\n",
        b"llm-1  | (EngineCore pid=205) WARNING 03-04 10:00:01 [debug.py:18] @",
        b"\x1b[0;36m(EngineCore_DP0 pid=205)\x1b[0;0m \x1b[33mWARNING\x1b[0m \x1b[90m[a.py:1]\x1b[0m @",
        b"Loading:  50%|\xe2\x96\x88\xe2\x96| 1/2\rLoading: 100%|\xff| 2/2(Worker_TP1 pid=3) @",
        b"[2026-03-04 10:00:01] \0\0 @",
        br#"{"asctime": "03-04", "processName": "Worker_TP0", "process": 7, "message": "@"}"#,
        br#"{"log":"\u001b[33mWARNING\u001b[0m @\n","stream":"stderr"}"#,
    ];
    for envelope in envelopes {
        let line = envelope.split(|&byte| byte == b'@').collect::<Vec<_>>().join(PASS.as_bytes());
        assert_eq!(events(&line, 1), [padded_step(Decode, [8, 1, 320])], "{}", line.escape_ascii());
        assert_eq!(read(&line).format, Format::Log);
    }
}

#[test]
fn a_log_copied_from_a_web_page_can_have_no_break_spaces() {
    assert_eq!(events(PASS.replace(' ', "\u{a0}"), 1), [padded_step(Decode, [8, 1, 320])]);
}

#[test]
fn two_messages_can_share_a_line() {
    assert_eq!(read(format!("{PASS}WARNING {PASS}")).traffic.steps(), 2);
}

#[test]
fn warm_up_passes_are_left_out_and_every_line_is_accounted_for() {
    let input = read(start("", 4).concat() + "GET /health 200 OK\n");
    assert_eq!(
        listed(&input.traffic.histogram()),
        ["decode (4, 1, 64) x1", "decode (4, 1, 65) x1"]
    );
    assert_eq!(input.server.used, input.traffic.histogram());
    assert_eq!(skipped(&input), [(Skip::WarmUp, 1), (Skip::Unrelated, 1)]);
}

#[test]
fn a_log_that_begins_late_is_split_at_the_end_of_warm_up() {
    for end in
        ["Warmup finished in 3 secs, allocated -1 MiB of device memory", "Skipping warmup..."]
    {
        let input = read(format!("{PASS}\n{PASS}\n{end}\n{PASS}\n"));
        assert_eq!((input.traffic.steps(), skipped(&input)), (1, vec![(Skip::WarmUp, 2)]));
        assert_eq!(input.server.skipped_warm_up, end.starts_with("Skipping"));
    }
    assert_eq!(read(format!("{PASS}\n{}", start("", 4).concat())).traffic.steps(), 3);
}

#[test]
fn ranks_count_once_and_replicas_add_up() {
    let pairs = [
        ("(Worker_TP0 pid=1)", "(Worker_TP1 pid=2)", 1),
        ("", "(VllmWorkerProcess pid=311)", 1),
        ("(Worker_DP1_TP0_EP2 pid=1)", "(Worker_DP1_TP1_EP3 pid=2)", 1),
        ("(Worker_DP0_TP0_EP0 pid=1)", "(Worker_DP1_TP0_EP2 pid=2)", 2),
        ("(EngineCore_0 pid=1)", "(EngineCore_1 pid=2)", 2),
        ("llm-1  | (EngineCore pid=7)", "llm-2  | (EngineCore pid=7)", 2),
    ];
    for (first, second, replicas) in pairs {
        for lag in 0..=2 {
            let input = read(interleave(start(first, 4), start(second, 4), lag));
            let server = &input.server;
            assert_eq!(
                (input.traffic.steps(), server.misses.total(), server.late_compiles.total()),
                (2 * replicas, replicas, replicas),
                "{first} and {second}, {lag} behind"
            );
            assert_eq!(server.starts, 1);
        }
    }
}

#[test]
fn the_last_start_gives_the_limits_and_buckets_and_all_give_traffic() {
    // A restarted container has the same process ids.
    for second in ["(EngineCore pid=7)", "(EngineCore pid=8)", "(Worker_TP0 pid=9)"] {
        let log = |batch| [start("(EngineCore pid=7)", 4), start(second, batch)].concat().concat();
        let changed = read(log(8));
        assert_eq!((changed.server.starts, changed.traffic.steps()), (2, 4));
        assert_eq!(changed.server.limits.max_num_seqs, Some(8));
        assert_eq!(listed(&changed.server.misses), ["decode (8, 1, 65) x1"]);
        assert_eq!(listed(&read(log(4)).server.misses), ["decode (4, 1, 65) x2"]);
    }
}

#[test]
fn a_server_that_is_killed_in_warm_up_is_seen_to_restart() {
    let arguments = "(APIServer pid=1) non-default args: {'max_model_len': 4096}\n";
    let attempt = |pid| start(&format!("(EngineCore pid={pid})"), 4)[..4].concat();
    let told = read([7, 8, 9].map(|pid| format!("{arguments}{}", attempt(pid))).concat());
    assert_eq!((told.server.starts, told.server.limits.max_model_len), (3, Some(4096)));
    assert_eq!(told.traffic.steps(), 0);
    assert_eq!(read([7, 8, 9].map(attempt).concat()).server.starts, 3);
}

#[test]
fn a_logged_prompt_cannot_pose_as_a_message() {
    let log = format!("INFO Received request cmpl-1: prompt: 'Using max model len 5 {PASS}'\n");
    assert!(refusal(log).starts_with("found no table"));
}

#[test]
fn the_size_of_the_pieces_makes_no_difference() {
    let log = interleave(start("(Worker_TP0 pid=1)", 4), start("(Worker_TP1 pid=2)", 4), 1);
    let whole = events(&log, log.len());
    assert!(whole.contains(&Event::Started) && whole.contains(&padded_step(Decode, [4, 1, 65])));
    (1..40).for_each(|size| assert_eq!(events(&log, size), whole));
}

#[test]
fn a_follower_gets_steps_on_catching_up_and_keeps_its_state_through_rotation() {
    let (mut parser, mut steps) = (EventParser::new(), 0);
    let mut count = |event| steps += u32::from(matches!(event, Event::Step { .. }));
    parser.push(format!("{PASS}\n[fwd] ('dec").as_bytes(), |_| unreachable!()).unwrap();
    parser.catch_up(&mut count);
    parser.finish(&mut count);
    parser.push(format!("ode', 8, 1, 320)\n{PASS}\n").as_bytes(), &mut count).unwrap();
    assert_eq!(steps, 2);
}
