//! `snugfit watch`.

use std::fs::{self, File};
use std::io::Write;
use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::background::{Background, eventually, scrape};
use crate::support::{process, run, snugfit};

const PLAN: [&str; 2] = [
    "Generated 2 prompt buckets [bs, query, num_blocks]: [(1, 256, 0), (2, 512, 8)]",
    "Generated 2 decode buckets [bs, query, num_blocks]: [(4, 1, 64), (8, 1, 256)]",
];
const WARMED_UP: &str = "Warmup finished in 12 secs, allocated 1.5 GiB of device memory";
const STEP: &str = "[fwd] ('decode', 4, 1, 64)";
const MISS: [&str; 3] = [
    "Decode bucket for (20, 1, 700) was not prepared. Adding new bucket: (24, 1, 864)",
    "Configuration: ('decode', 24, 1, 864) was not warmed-up!",
    "[fwd] ('decode', 24, 1, 864)",
];

fn lines_of(process: &str, messages: &[&str]) -> String {
    let line = |message| format!("({process}) WARNING 03-04 10:00:01 [hpu.py:7] {message}\n");
    messages.iter().map(line).collect()
}

fn lines(messages: &[&str]) -> String {
    lines_of("EngineCore pid=205", messages)
}

/// A start whose warm-up ran one step, which is no traffic.
fn start_up() -> String {
    lines(&PLAN) + &lines(&[STEP, WARMED_UP])
}

/// A server's file, and the command watching it.
struct Watched {
    watch: Background,
    address: SocketAddr,
    writer: File,
    path: PathBuf,
    _folder: tempfile::TempDir,
}

impl Watched {
    fn new(past: &str, flags: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("server.log");
        let mut writer = File::create(&path).unwrap();
        writer.write_all(past.as_bytes()).unwrap();
        let mut command = process();
        command.args(["watch", "--listen", "127.0.0.1:0"]).args(flags).arg(&path);
        let mut watch = Background::start(&mut command);
        Self { address: watch.address("serving"), watch, writer, path, _folder: folder }
    }

    fn append(&mut self, text: &str) {
        self.writer.write_all(text.as_bytes()).unwrap();
    }

    #[track_caller]
    fn expect(&self, expected: &[(&str, f64)]) {
        eventually(|| check(&scrape(self.address), expected));
    }
}

/// Each selector is a name without `snugfit_`, then a part of the labels; matches are added up.
fn check(page: &str, expected: &[(&str, f64)]) -> Result<(), String> {
    expected.iter().try_for_each(|&(selector, value)| {
        let (name, label) = selector.split_once(' ').unwrap_or((selector, ""));
        let name = format!("snugfit_{name}{{");
        let series = page.lines().filter(|line| line.starts_with(&name) && line.contains(label));
        let values = series.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok());
        let sum = values.reduce(|a, b| a + b);
        (sum == Some(value)).then_some(()).ok_or(format!("{selector} is {sum:?}, not {value}"))
    })
}

#[test]
fn a_growing_log_gives_warm_up_steps_misses_and_late_compiles() {
    let mut log = Watched::new(&lines(&PLAN), &[]);
    log.expect(&[("warmup_buckets", 4.0), ("warmup_buckets_done", 0.0), ("buckets", 4.0)]);
    assert!(log.watch.stderr().contains("VLLM_DEBUG=fwd"));

    log.append(&lines(&[
        "[Warmup][Prompt][1/2] batch_size:2 query_len:512 num_blocks:8 free_mem:21.5 GiB",
        "[fwd] ('prompt', 2, 512, 16)",
        "[Warmup][Prompt][2/2] batch_size:1 query_len:256 num_blocks:0 free_mem:21.5 GiB",
    ]));
    log.expect(&[("warmup_buckets_done", 1.0)]);

    log.append(&lines(&[WARMED_UP, "[fwd] ('prompt', 2, 512, 16)", STEP, STEP]));
    log.append(&lines(&MISS));
    log.expect(&[
        ("warmup_buckets_done", 4.0),
        ("steps_total", 4.0),
        ("bucket_steps_total 2x512x8", 1.0),
        ("bucket_steps_total 4x1x64", 2.0),
        ("bucket_steps_total 8x1x256", 0.0),
        ("bucket_steps_total 24x1x864", 1.0),
        ("misses_total decode", 1.0),
        ("compiles_after_warmup_total decode", 1.0),
        ("padded_tokens_total", 0.0),
    ]);
}

#[test]
fn the_first_scrape_has_all_of_the_past() {
    let log = Watched::new(&(start_up() + &lines(&[STEP; 30_000]) + &lines(&MISS)), &[]);
    check(&scrape(log.address), &[("steps_total", 30_001.0), ("misses_total", 1.0)]).unwrap();
    assert!(log.watch.stderr().contains("only padded shapes"));
}

#[test]
fn a_line_that_arrives_in_two_parts_counts_once() {
    let mut log = Watched::new(&start_up(), &[]);
    let two_steps = lines(&[STEP, STEP]);
    let (first, rest) = two_steps.split_at(two_steps.len() - 3);
    log.append(first);
    log.expect(&[("steps_total", 1.0)]);
    log.append(rest);
    log.expect(&[("steps_total", 2.0), ("bucket_steps_total 4x1x64", 2.0)]);
}

#[test]
fn counts_go_on_through_rotation_and_truncation() {
    let mut log = Watched::new(&(start_up() + &lines(&[STEP])), &[]);

    fs::rename(&log.path, log.path.with_extension("1")).unwrap();
    log.append(&lines(&[STEP]));
    log.writer = File::create(&log.path).unwrap();
    log.append(&lines(&[STEP; 3]));
    log.expect(&[("steps_total", 5.0)]);

    // As `copytruncate` leaves it, for a writer that keeps its offset.
    log.writer.set_len(0).unwrap();
    log.append(&lines(&MISS));
    log.expect(&[("steps_total", 6.0), ("misses_total", 1.0)]);

    fs::write(&log.path, lines(&[STEP])).unwrap();
    log.expect(&[("steps_total", 7.0), ("misses_total", 1.0), ("buckets", 5.0)]);
}

#[test]
fn a_restart_replaces_the_buckets_and_keeps_the_counts() {
    let mut log = Watched::new(&(start_up() + &lines(&MISS)), &[]);
    let plan = [PLAN[0], "Generated 1 decode buckets [bs, query, num_blocks]: [(4, 1, 64)]"];
    log.append(&lines_of("EngineCore pid=900", &plan));
    log.expect(&[("buckets", 3.0), ("warmup_buckets", 3.0), ("warmup_buckets_done", 0.0)]);

    log.append(&lines_of("EngineCore pid=900", &["Skipping warmup...", STEP]));
    log.expect(&[("steps_total", 2.0), ("misses_total", 1.0), ("warmup_buckets", 0.0)]);
}

fn span(name: &str, start: u64, micros: u64) -> String {
    let span = json!({"pid": 205, "tid": 3, "ph": "X", "name": name, "ts": start, "dur": micros});
    format!("{span},")
}

fn counter(time: u64, args: &Value) -> String {
    format!("{},", json!({"pid": 205, "ph": "C", "name": "utils", "ts": time, "args": args}))
}

/// A decode step of `[batch, blocks]`, as they were and as they were padded.
fn decode(time: u64, real: [u32; 2], padded: [u32; 2]) -> String {
    let args = json!({
        "decode_batch_size": real[0], "cache_num_blocks_used": real[1], "decode_seq_len": 900,
        "decode_bucket_batch_size": padded[0], "decode_bucket_ctx_blocks": padded[1],
        "decode_bucket_seq_len": 1, "decode_ctx_len": 900,
    });
    counter(time, &args)
}

#[test]
fn a_growing_profile_gives_the_padding_and_the_stalls() {
    let prompt = json!({
        "prompt_batch_size": 1, "prompt_seq_len": 256, "prompt_ctx_len": 0,
        "prompt_bucket_batch_size": 1, "prompt_bucket_seq_len": 256, "prompt_bucket_ctx_blocks": 0,
        "cache_num_blocks_used": 2, "const_block_size": 128, "const_cache_num_blocks": 1000,
    });
    let warming = format!("[{}{}", counter(10, &prompt), decode(20, [4, 64], [4, 64]));
    let mut profile = Watched::new(&warming, &[]);
    profile.expect(&[("steps_total", 0.0)]);

    let (first, second) = (decode(200, [3, 33], [4, 64]), decode(300, [2, 20], [4, 64]));
    profile.append(&(span("warmup", 0, 100) + &first + &second[..30]));
    profile.expect(&[("steps_total", 1.0), ("buckets", 2.0), ("warmup_buckets_done", 2.0)]);

    profile.append(&second[30..]);
    profile.append(&span("model_forward_bs8_seq1_ctx96_graphsT", 400, 2_500_000));
    profile.append(&decode(400, [5, 70], [8, 96]));
    profile.expect(&[
        ("steps_total decode", 3.0),
        ("real_tokens_total", 10.0),
        ("padded_tokens_total", 16.0),
        ("real_blocks_total", 123.0),
        ("padded_blocks_total", 224.0),
        ("bucket_real_blocks_total 4x1x64", 53.0),
        ("misses_total", 1.0),
        ("compiles_after_warmup_total", 1.0),
        ("compile_stall_seconds_total", 2.5),
    ]);

    let mut whole = snugfit("watch - --listen 127.0.0.1:0");
    let totals = run(whole.pipe_stdin(&profile.path).unwrap(), 0).stdout;
    let expected = "Steps: 3\nTokens: 10, padded to 16\nMisses: 1\nCompiles after warm-up: 1\n\
                    Stalled by them: 2.5 s\n";
    assert_eq!(totals, expected);
}

#[test]
fn a_pipe_is_served_while_it_is_open_and_summed_up_when_it_closes() {
    let arguments = "watch - --listen 127.0.0.1:0 --format json".split(' ');
    let mut watch = Background::start(process().args(arguments));
    let address = watch.address("serving");
    watch.send(&(start_up() + &lines(&MISS)));
    eventually(|| check(&scrape(address), &[("misses_total", 1.0)]));

    watch.send(lines(&[STEP]).trim_end());
    watch.close_input();
    assert_eq!(watch.exit_code(), Some(0));
    let totals = watch.json();
    let values = ["steps", "misses", "compiles_after_warmup"].map(|key| totals[key].clone());
    assert_eq!(values, [2, 1, 1].map(Value::from));
    assert_eq!(totals["skipped"]["warm_up"], 1);
}

#[test]
#[cfg(unix)]
fn ctrl_c_prints_the_totals_whether_the_input_is_a_file_or_a_silent_pipe() {
    let mut log = Watched::new(&(start_up() + &lines(&MISS)), &[]);
    log.watch.interrupt();
    assert_eq!(log.watch.exit_code(), Some(0));
    assert_eq!(log.watch.stdout(), "Steps: 1\nMisses: 1\nCompiles after warm-up: 1\n");

    let mut watch = Background::start(process().args(["watch", "-", "--listen", "127.0.0.1:0"]));
    watch.address("serving");
    watch.interrupt();
    assert_eq!(watch.exit_code(), Some(0));
    assert!(watch.stdout().starts_with("Steps: 0\n"));
}

#[test]
fn the_model_name_stays_text() {
    let log = Watched::new(&start_up(), &["--model", "a\"}\nb"]);
    log.expect(&[(r#"buckets model="a\"}\nb""#, 4.0)]);
}

#[test]
fn a_file_of_another_kind_is_called_out() {
    let log = Watched::new("TIMESTAMP,ContextTokens,GeneratedTokens\n0,100,20\n", &[]);
    assert!(log.watch.stderr().contains("no message of vllm-gaudi"));
}

#[test]
fn a_port_in_use_and_a_path_that_is_no_file_are_named() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap();
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("log"), start_up()).unwrap();
    let in_use = format!("{address} is already in use");
    for (path, complaint) in [
        ("log", in_use.as_str()),
        ("-", &in_use),
        ("missing", "cannot read missing"),
        (".", "is a directory"),
    ] {
        let outcome =
            run(snugfit(&format!("watch {path} --listen {address}")).current_dir(&folder), 2);
        assert!(outcome.stderr.contains(complaint), "{}", outcome.stderr);
        assert_eq!(outcome.stdout, "");
    }
}

#[test]
fn the_default_address_is_on_loopback() {
    assert!(run(&mut snugfit("watch --help"), 0).stdout.contains("[default: 127.0.0.1:9464]"));
}
