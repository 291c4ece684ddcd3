//! `snugfit plan` for vllm-gaudi.

use serde_json::{Value, json};
use snugfit::bucketing::{BucketFile, PlanFile};

use crate::folder::{Folder, SMALL, assert_says, list, number};
use crate::support::run;

fn plan(folder: &Folder, flags: &str) -> Value {
    folder.json(&format!("plan requests.csv {SMALL} {flags}"), 0)
}

fn row<'a>(plan: &'a Value, name: &str) -> &'a Value {
    let found = list(&plan["comparison"]).iter().find(|row| row["name"] == name);
    found.unwrap_or_else(|| panic!("no {name} in {}", plan["comparison"]))
}

#[test]
fn the_default_output_compares_names_its_model_and_says_that_it_took_the_knee() {
    let text = Folder::new().run(&format!("plan requests.csv {SMALL}"), 0).stdout;
    let names: Vec<_> = text.lines().take(4).filter_map(|l| l.split_whitespace().next()).collect();
    assert_eq!(names, ["Plan", "snugfit", "exp", "pad"]);
    assert_says(&text, "Plan Buckets Warm-up Overhead Misses");
    assert_says(&text, "none given, so the knee of the curve");
    assert_says(&text, "the later part of the input, kept out of a trial fit");
    assert_says(&text, "the cost model \"default-8b\"");
}

#[test]
fn a_plan_with_fewer_buckets_than_exp_pads_less_and_misses_nothing() {
    let plan = plan(&Folder::new(), "--max-buckets 40");
    let (ours, exp) = (row(&plan, "snugfit"), row(&plan, "exp"));
    assert!(number(&ours["buckets"]) <= 40.0 && number(&exp["buckets"]) > 40.0, "{exp}");
    assert!(number(&ours["overhead_percent"]) < number(&exp["overhead_percent"]));
    assert_eq!(ours["missed_steps"], 0);
}

#[test]
fn the_judged_plan_has_not_seen_the_later_traffic_but_the_printed_one_has() {
    let folder = Folder::new();
    let request = |index| format!("{index},{},1\n", if index < 700 { 256 } else { 640 });
    let requests: String = (0..1000).map(request).collect();
    folder.write(
        "requests.csv",
        format!("arrived_at,num_prefill_tokens,num_decode_tokens\n{requests}"),
    );
    let plan = plan(&folder, "--max-buckets 4 --reserve 0");
    assert!(number(&row(&plan, "snugfit")["overhead_percent"]) > 30.0, "{plan}");
    assert!(list(&plan["prompt"]).contains(&json!([1, 640, 0])), "{plan}");
}

#[cfg(unix)]
#[test]
fn the_pasted_lines_start_a_server_on_a_file_that_check_accepts() {
    let folder = Folder::new();
    let hostile = "it's $(touch pwned) `touch pwned`.txt";
    for output in [&[][..], &["--output", hostile]] {
        let mut plan = folder.command(&format!("plan {SMALL} --max-buckets 20 --contiguous-pa"));
        let text = run(plan.args(output), 0).stdout;
        let (_, lines) = text.split_once("other flags:\n").unwrap();
        let script =
            format!("vllm() {{ shift 2; \"$0\" check --num-blocks 256 \"$@\"; }}\n{lines}");
        let mut shell = assert_cmd::Command::new("/bin/sh");
        shell.env_clear().current_dir(folder.path("."));
        let checked = run(shell.args(["-ec", &script, env!("CARGO_BIN_EXE_snugfit")]), 0).stdout;
        assert_says(&checked, ".txt\": 20 buckets");
        assert_says(&checked, "contiguous attention");
    }
    assert!(folder.path(hostile).exists() && !folder.path("pwned").exists());
}

#[test]
fn every_format_has_the_same_buckets_on_every_run() {
    let folder = Folder::new();
    let command = format!("plan requests.csv {SMALL} --max-buckets 25");
    let printed = folder.run(&format!("{command} --format gaudi -o plan.json"), 0).stdout;
    folder.run(&format!("{command} -o plan.txt"), 0);
    assert_eq!(printed, folder.read("plan.txt"));

    let file: BucketFile = printed.parse().unwrap();
    let stored: PlanFile = serde_json::from_str(&folder.read("plan.json")).unwrap();
    assert_eq!((file.plan(), file.header().limits.build().unwrap()), (stored.plan, stored.limits));
    assert_eq!(stored.cost_model.as_deref(), Some("default-8b"));
    assert_eq!(folder.json("check plan.json", 0)["limits"]["max_num_seqs"], 16);
}

#[test]
fn a_warm_up_budget_fits_a_start_up_probe_and_prints_the_expected_time() {
    let command = format!("plan requests.csv {SMALL} --max-warm-up 900s --seconds-per-graph 14");
    let text = Folder::new().run(&command, 0).stdout;
    assert_says(&text, "snugfit 64 14.9 min");
    assert_says(&text, "at most 900 s of warm-up");
}

#[test]
fn memory_and_overhead_budgets_are_met() {
    let folder = Folder::new();
    assert_eq!(plan(&folder, "--max-graph-memory 1GiB --mib-per-graph 100")["buckets"], 10);
    plan(&folder, "--max-overhead 6% -o plan.txt");
    let checked = folder.json("check plan.txt --traffic requests.csv", 0);
    assert!((4.5..=6.0).contains(&number(&checked["traffic"]["overhead_percent"])), "{checked}");
}

#[test]
fn a_budget_that_is_too_small_names_one_that_works_and_writes_nothing() {
    let folder = Folder::new();
    folder.write("plan.txt", "mine");
    let error = folder.run(&format!("plan {SMALL} --max-buckets 1 -o plan.txt"), 2).stderr;
    assert_says(&error, "the smallest that works is 2 buckets");
    assert_eq!(folder.read("plan.txt"), "mine");
    folder.run(&format!("plan {SMALL} --max-buckets 2 --format gaudi"), 0);
}

#[test]
fn pins_forbidden_buckets_and_alignment_are_honoured() {
    let folder = Folder::new();
    let free = plan(&folder, "--max-buckets 25");
    assert!(list(&free["prompt"]).contains(&json!([1, 384, 0])));
    let flags = "--pin (1,1000,[0,3]) --forbid (1,384,0) --align decode-batch=4,decode-blocks=64";
    let bound = plan(&folder, &format!("--max-buckets 25 {flags}"));
    let has = |bucket| list(&bound["prompt"]).contains(&bucket);
    assert!(has(json!([1, 1000, 0])) && has(json!([1, 1000, 3])) && !has(json!([1, 384, 0])));
    for bucket in list(&bound["decode"]) {
        assert_eq!((number(&bucket[0]) % 4.0, number(&bucket[2]) % 64.0), (0.0, 0.0), "{bucket}");
    }
}

#[test]
fn limits_that_are_no_powers_of_two_get_a_complete_plan_that_ends_at_them() {
    let folder = Folder::new();
    let cases = [
        ("--max-num-batched-tokens 317", 317),
        ("--max-num-batched-tokens 700", 700),
        ("--max-num-batched-tokens 16640 --block-size 512", 16_640),
        ("--max-model-len 10000 --max-num-seqs 45", 2048),
        ("--max-model-len 3000 --max-num-batched-tokens 8192 --max-num-seqs 1", 3000),
        ("--max-model-len 100", 100),
    ];
    for (limits, top) in cases {
        let file = folder.run(&format!("plan {limits} --max-buckets 8 --format gaudi"), 0).stdout;
        run(folder.command("check -").write_stdin(file.clone()), 0);
        let plan = file.parse::<BucketFile>().unwrap().plan();
        assert_eq!(plan.prompt.iter().map(|bucket| bucket.query).max(), Some(top), "{limits}");
    }
}

#[test]
fn no_bucket_is_above_the_sharing_factor_times_the_cache() {
    let command = "plan --max-model-len 40960 --num-blocks 7593 --max-buckets 8 --format gaudi";
    let file: BucketFile = Folder::new().run(command, 0).stdout.parse().unwrap();
    assert_eq!(file.plan().decode.iter().map(|bucket| bucket.blocks).max(), Some(3 * 7593));
}

#[test]
fn a_file_says_which_variables_it_needs_and_what_it_cannot_make_safe() {
    let flags = "--merged-prefill --num-speculative-tokens 3 --max-buckets 30 --format gaudi";
    let planned = Folder::new().run(&format!("plan {SMALL} {flags}"), 0);
    assert_says(&planned.stdout, "VLLM_MERGED_PREFILL=true");
    for text in [&planned.stdout, &planned.stderr] {
        assert_says(text, "prompts with cached context can still compile");
        assert_says(text, "only some of its draft tokens");
    }
}

#[test]
fn the_current_file_is_compared_and_its_misses_are_counted() {
    let folder = Folder::new();
    folder.write("mine.txt", "(1, 512, 0)\n(16, 1, 256)");
    let by_flag = plan(&folder, "--max-buckets 9 --current mine.txt");
    assert_eq!(row(&by_flag, "current")["buckets"], 2);
    assert!(number(&row(&by_flag, "current")["missed_steps"]) > 50.0);

    let mut command = folder.command(&format!("plan requests.csv {SMALL} --max-buckets 9"));
    assert_says(&run(command.env("VLLM_BUCKETING_FROM_FILE", "mine.txt"), 0).stdout, "current 2");
}

#[test]
fn inputs_add_up_and_steps_beyond_the_limits_name_the_flag() {
    let folder = Folder::new();
    folder.write("shapes.csv", "phase,batch,query,blocks,count\ndecode,20,1,40,30\n");
    let plan = plan(&folder, "shapes.csv --max-buckets 9");
    assert_says(plan["warnings"][0].as_str().unwrap(), "rule out 30 steps");
    assert_says(plan["warnings"][0].as_str().unwrap(), "--max-num-seqs 20");
    assert_eq!(row(&plan, "snugfit")["missed_steps"], 10);
}

#[test]
fn a_log_needs_no_flags_and_its_plan_holds_every_step_in_it() {
    let folder = Folder::new();
    let text = folder.run("plan server.log -o plan.txt", 0).stdout;
    assert_says(&text, "(current)");
    assert_says(&text, "already padded");
    assert_says(&text, "a graph as logged");
    assert!(!text.contains("by default"), "{text}");
    assert_eq!(folder.json("check plan.txt --traffic server.log", 0)["traffic"]["missed_steps"], 0);
}

#[test]
fn flags_that_cannot_work_are_refused_before_anything_is_written() {
    let folder = Folder::new();
    let trace = folder.read("requests.csv");
    for (flags, complaint) in [
        ("requests.csv -o ./requests.csv", "is an input"),
        ("-o page --report page", "the same file"),
        ("--max-buckets 9 --max-overhead 5", "cannot be used with"),
        ("--engine tpu --format gaudi", "use --format flags or json"),
        ("--engine tpu --report page", "only for --engine gaudi"),
        ("--align blocks=8", "one of query, prompt-blocks, decode-batch, decode-blocks"),
        ("--pin 512", "not a line of a bucket file"),
    ] {
        assert_says(&folder.run(&format!("plan {flags}"), 2).stderr, complaint);
    }
    assert!(folder.read("requests.csv") == trace && !folder.path("page").exists());
}

#[test]
fn the_report_loads_nothing_draws_every_bucket_and_keeps_names_as_text() {
    let folder = Folder::new();
    let mut model = folder.json("cost", 0);
    model["name"] = json!("</pre><script>alert(1)</script>\n(9, 9, 9)");
    folder.write("model.json", model.to_string());
    let plan =
        plan(&folder, "--max-buckets 20 --cost-model model.json --report page.html -o b.txt");

    let page = folder.read("page.html");
    assert!(["<script", "src=", "href=", "url(", "NaN"].iter().all(|bad| !page.contains(bad)));
    assert!(page.contains("script&#62;alert(1)"));
    for bucket in list(&plan["prompt"]).iter().chain(list(&plan["decode"])) {
        assert!(page.contains(&format!("<title>({}, {}, {}):", bucket[0], bucket[1], bucket[2])));
    }
    assert_eq!(page.matches("<g class=\"marker").count(), 3);
    assert_says(&page, "The costliest shapes");
    assert_eq!(folder.json("check b.txt", 0)["buckets"], 20);
}
