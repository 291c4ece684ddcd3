use std::fs;

use crate::support::{run, snugfit};

const TRACE: &str = "tests/samples/trace.csv";
const LOG: &str = "tests/samples/server.log";
const HEADER: &str = "phase,batch,query,blocks,count\n";

#[test]
fn a_trace_on_standard_input_is_scheduled_under_the_limits() {
    let trace = "arrived_at,num_prefill_tokens,num_decode_tokens\n0,1500,3\n9,5000,1\n";
    let mut command = snugfit("shapes - --max-num-batched-tokens 1024 --max-model-len 4096");
    let outcome = run(command.write_stdin(trace), 0);
    assert_eq!(
        outcome.stdout,
        format!("{HEADER}prompt,1,476,8,1\nprompt,1,1024,0,1\ndecode,1,1,12,2\n")
    );
    for note in ["Vidur trace, 2 requests", "longer than the model length (1)", "model length 4096"]
    {
        assert!(outcome.stderr.contains(note), "{}", outcome.stderr);
    }
}

#[test]
fn both_output_formats_read_back_and_inputs_add_up() {
    let folder = tempfile::tempdir().unwrap();
    let saved = folder.path().join("shapes.json");
    let csv = run(&mut snugfit(&format!("shapes {TRACE}")), 0).stdout;
    assert_eq!(run(snugfit(&format!("shapes {TRACE} --format json -o")).arg(&saved), 0).stdout, "");
    assert_eq!(run(snugfit("shapes").arg(&saved), 0).stdout, csv);

    let twice = run(&mut snugfit(&format!("shapes {TRACE} {TRACE}")), 0).stdout;
    assert_ne!(twice, csv);
    assert_eq!(run(snugfit("shapes -").arg(&saved).write_stdin(csv), 0).stdout, twice);
}

#[test]
fn a_log_gives_its_steps_after_warm_up_and_says_that_they_are_padded() {
    let log = fs::read_to_string(LOG).unwrap();
    let passes = log.split_once("Warmup finished").unwrap().1.matches("[fwd]").count();
    let outcome = run(&mut snugfit(&format!("shapes {LOG} --format json")), 0);
    let json: serde_json::Value = serde_json::from_str(&outcome.stdout).unwrap();
    assert_eq!((&json["steps"], &json["padded_only"]), (&passes.into(), &true.into()));
    assert_eq!(json["skipped"]["warm_up"], 126);
    assert!(outcome.stderr.contains("has only padded shapes"), "{}", outcome.stderr);
}

#[test]
fn a_log_lends_its_limits_to_a_trace() {
    let notes = run(&mut snugfit(&format!("shapes {LOG} {TRACE} --max-num-seqs 8")), 0).stderr;
    assert!(
        notes.contains("8 sequences, 2048 batched tokens, model length 8192, 400 blocks"),
        "{notes}"
    );
}

#[test]
fn a_log_without_steps_gives_its_misses_or_an_error() {
    let miss = "Prompt bucket for (1, 1300, 53) was not prepared. Adding new bucket: (1, 1408, 64)";
    let outcome = run(snugfit("shapes -").write_stdin(miss), 0);
    assert_eq!(outcome.stdout, format!("{HEADER}prompt,1,1300,53,1\n"));
    assert!(outcome.stderr.contains("only the shapes that missed"), "{}", outcome.stderr);
    let notes = run(snugfit("shapes -").write_stdin("Skipping warmup..."), 2).stderr;
    assert!(notes.contains("VLLM_DEBUG=fwd") && notes.contains("no step and no miss"), "{notes}");
}

#[test]
fn the_page_that_a_replay_saves_has_its_steps() {
    let folder = tempfile::tempdir().unwrap();
    let page = folder.path().join("metrics.txt");
    let replay = format!("replay {TRACE} --strategy exp --max-model-len 8192 --max-steps 40");
    run(snugfit(&replay).arg("--metrics-out").arg(&page), 0);
    let notes = run(snugfit("shapes").arg(&page), 0).stderr;
    assert!(notes.contains("snugfit metrics page, 40 steps"), "{notes}");
}

#[test]
fn each_refusal_names_the_flag_that_settles_it() {
    let cases = [
        ("in,out\n5,1\n", "--prompt-column in --output-column out"),
        ("input_len\n5\n", "--prompts-only"),
        ("time,input_len,output_len\n10,5,1\n", "--time-unit ms"),
        ("time,input_len,output_len\n03/04/2026 09:00,5,1\n", "--date-order day-first"),
        ("time_s;input_len;output_len\n1,500;5;1\n", "--decimal-mark comma"),
        ("input_len,output_len\n5,1\n6,?\n", "--skip-bad-rows"),
    ];
    for (text, flags) in cases {
        let refused = run(snugfit("shapes -").write_stdin(text), 2);
        assert!(refused.stderr.contains(flags.split(' ').next().unwrap()), "{}", refused.stderr);
        let settled = run(snugfit(&format!("shapes - {flags}")).write_stdin(text), 0);
        assert_eq!(settled.stdout, format!("{HEADER}prompt,1,5,0,1\n"));
    }
}

#[test]
fn a_bad_row_names_its_file_and_leaves_the_output_alone() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("bad.csv"), "input_len,output_len\n5,1\n6,-1\n").unwrap();
    fs::write(folder.path().join("out.csv"), "earlier").unwrap();
    let message = run(snugfit("shapes bad.csv -o out.csv").current_dir(&folder), 2).stderr;
    assert!(message.contains("bad.csv: line 3, column 2 (output_len)"), "{message}");
    assert_eq!(fs::read_to_string(folder.path().join("out.csv")).unwrap(), "earlier");
    let notes = run(snugfit("shapes bad.csv --skip-bad-rows").current_dir(&folder), 0).stderr;
    assert!(notes.contains("malformed records (1, the first at line 3, column 2)"), "{notes}");
}

#[test]
fn input_with_nothing_to_use_is_an_error() {
    let cases = [
        ("shapes -", HEADER),
        ("shapes - -", HEADER),
        ("shapes missing.csv", ""),
        ("shapes .", ""),
    ];
    for (arguments, text) in cases {
        let outcome = run(snugfit(arguments).write_stdin(text), 2);
        assert!(outcome.stdout.is_empty() && outcome.stderr.contains("error: "), "{outcome:?}");
    }
}
