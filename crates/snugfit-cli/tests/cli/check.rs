//! `snugfit check`.

use serde_json::{Value, json};

use crate::folder::{Folder, SMALL, assert_says, list, number, sample};
use crate::support::{run, snugfit};

/// Two buckets that hold everything within [`SMALL`].
const COARSE: &str = "(1, 1024, 16)\n(16, 1, 256)\n";

fn check(file: &str, flags: &str, status: i32) -> String {
    run(snugfit(&format!("check - {flags}")).write_stdin(file), status).stdout
}

fn kinds(checked: &Value) -> Vec<&str> {
    list(&checked["findings"]).iter().filter_map(|finding| finding["kind"].as_str()).collect()
}

fn lines_to_add(text: &str) -> &str {
    let (_, rest) = text.split_once("the most useful first:\n\n").unwrap();
    rest.split_once("\n\n").unwrap().0
}

#[test]
fn a_sound_file_passes_and_a_hole_fails_with_an_example() {
    assert!(check(COARSE, SMALL, 0).ends_with("No faults.\n"));
    let text = check("(1, 512, 16)\n(16, 1, 256)", SMALL, 1);
    assert_says(&text, "fault: no bucket holds the prompt shape (1, 1024, 0)");
    assert!(text.ends_with("1 fault.\n"));
}

#[test]
fn the_sample_passes_under_the_limits_in_its_header() {
    run(snugfit("check").arg(sample("buckets.txt")), 0);
    let longer = run(snugfit("check --max-model-len 128K").arg(sample("buckets.txt")), 1);
    assert_says(&longer.stdout, "the file was planned for other limits");
}

#[test]
fn a_bucket_far_above_the_cache_is_a_fault() {
    let text =
        check("(1, 2048, 320)\n(256, 1, 81920)", "--max-model-len 40960 --num-blocks 7593", 1);
    assert_says(&text, "fault: line 2: (256, 1, 81920) is above the 22779 blocks");
}

#[test]
fn a_dropped_bucket_is_reported_with_its_rule_and_line() {
    let file = "(1, 528, 249)\n(1, 1056, 250)\n(256, 1, 12288)";
    let text = check(file, "--max-model-len 131072 --block-size 528", 1);
    assert_says(&text, "2 buckets");
    assert_says(&text, "fault: line 2: (1, 1056, 250) is dropped, because");
    assert!(!text.contains("line 1:"), "{text}");
}

#[test]
fn a_bucket_that_makes_shapes_worse_is_advice() {
    let file = "(1, 512, 200)\n(1, 640, 8)\n(1, 2048, 256)\n(256, 1, 12288)";
    let text = check(file, "", 0);
    assert_says(&text, "advice: line 1: (1, 512, 200) makes the prompt shape (1, 512, 0) take");
    assert_says(&text, "before (1, 640, 8)");
}

#[test]
fn a_typo_is_bad_input_and_a_missing_phase_is_a_fault() {
    let typo = run(snugfit("check -").write_stdin(format!("{COARSE}(1, 5l2, 0)")), 2);
    assert_says(&typo.stderr, "line 3, column");
    assert_says(&check("(1, 1024, 16)", SMALL, 1), "there is no decode bucket");
}

#[test]
fn without_a_file_the_variables_are_checked() {
    let folder = Folder::new();
    folder.write("mine.txt", COARSE);
    let mut command = folder.command(&format!("check {SMALL}"));
    command.env("VLLM_BUCKETING_FROM_FILE", "mine.txt").env("VLLM_DECODE_BS_BUCKET_STEP", "8");
    let text = run(&mut command, 0).stdout;
    assert_says(&text, "\"mine.txt\": 2 buckets");
    assert_says(&text, "advice: VLLM_DECODE_BS_BUCKET_STEP");

    let text = run(snugfit("check").env("VLLM_ENABLE_BUCKETING", "0"), 1).stdout;
    assert_says(&text, "bucketing is off");
}

#[test]
fn traffic_gives_overhead_misses_and_unused_buckets() {
    let folder = Folder::new();
    folder.write("mine.txt", format!("{COARSE}(2, 1, 32)"));
    let steps = "phase,batch,query,blocks,count\ndecode,8,1,128,10\nprompt,1,1500,0,3\n";
    folder.write("shapes.csv", steps);
    let checked = folder.json(&format!("check mine.txt {SMALL} --traffic shapes.csv"), 1);
    let traffic = &checked["traffic"];
    let micros = |batch: f64, blocks: f64| 8000.0 + 50.0 * batch + 0.065 * blocks * 128.0;
    let expected = 100.0 * (micros(16.0, 256.0) / micros(8.0, 128.0) - 1.0);
    assert!((number(&traffic["overhead_percent"]) - expected).abs() < 1e-9);
    assert_eq!(traffic["misses"], json!([{"phase": "prompt", "shape": [1, 1500, 0], "steps": 3}]));
    assert_eq!(traffic["unused"], json!({"prompt": [[1, 1024, 16]], "decode": [[2, 1, 32]]}));
    assert_eq!(traffic["additions"][0]["bucket"], json!([8, 1, 128]));
    assert_eq!(kinds(&checked), ["missed_steps", "beyond_limits"]);
}

#[test]
fn the_lines_to_add_give_the_overhead_that_they_promise() {
    let folder = Folder::new();
    folder.write("mine.txt", COARSE);
    let command = format!("check mine.txt {SMALL} --traffic requests.csv");
    let before = &folder.json(&command, 0)["traffic"];
    let promised = number(&list(&before["additions"]).last().unwrap()["overhead_percent"]);
    assert!(promised < number(&before["overhead_percent"]) / 2.0);

    folder.write("mine.txt", COARSE.to_owned() + lines_to_add(&folder.run(&command, 0).stdout));
    assert_eq!(folder.json(&command, 0)["traffic"]["overhead_percent"], promised);
}

#[test]
fn a_log_shows_its_storm_and_the_lines_that_end_it() {
    let folder = Folder::new();
    let checked = folder.json("check --traffic server.log", 1);
    assert_eq!(checked["source"], "the buckets in the log");
    assert_eq!(checked["diagnosis"]["storm"], true);
    assert_eq!(checked["diagnosis"]["causes"][0]["cause"], "decode_cliff");
    assert!(checked["traffic"]["overhead_percent"].is_null());
    assert!(!list(&checked["traffic"]["unused"]["decode"]).is_empty());

    let text = folder.run("check --traffic server.log", 1).stdout;
    assert_says(&text, "Recompile storm: the logged server ran");
    let logged: String = (["prompt", "decode"].iter())
        .flat_map(|phase| list(&checked["plan"][phase]))
        .map(|bucket| format!("{}, {}, {}\n", bucket[0], bucket[1], bucket[2]))
        .collect();
    folder.write("mended.txt", logged + lines_to_add(&text));
    let mended = folder.command("check mended.txt --traffic server.log --format json").output();
    let mended: Value = serde_json::from_slice(&mended.unwrap().stdout).unwrap();
    assert_eq!(mended["traffic"]["missed_steps"], 0);
    assert!(!kinds(&mended).contains(&"above_cache") && !kinds(&mended).contains(&"late_compiles"));
}

#[test]
fn a_logged_storm_is_not_blamed_on_a_new_plan() {
    let folder = Folder::new();
    assert!(!folder.run("check --traffic server.log", 1).stdout.contains("checked ones"));
    folder.run("plan server.log --output plan.txt", 0);
    let text = folder.run("check plan.txt --traffic server.log", 0).stdout;
    assert_says(&text, "under the log's buckets, not the checked ones");
}

#[test]
fn traffic_in_place_of_the_bucket_file_is_pointed_to_its_flag() {
    assert_says(&Folder::new().run("check server.log", 2).stderr, "goes after --traffic");
}

#[test]
fn a_default_log_with_one_miss_is_no_storm() {
    let folder = Folder::new();
    folder.write(
        "quiet.log",
        "INFO Generated 1 prompt buckets [bs, query, num_blocks]: [(1, 512, 16)]\n\
         INFO Generated 1 decode buckets [bs, query, num_blocks]: [(16, 1, 256)]\n\
         INFO Warmup finished in 20 secs, allocated 1 GiB of device memory\n\
         WARNING Prompt bucket for (1, 700, 0) was not prepared. Adding new bucket: (1, 864, 0)\n\
         WARNING Configuration: ('prompt', 1, 864, 0) was not warmed-up!\n",
    );
    let text = folder.run(&format!("check {SMALL} --traffic quiet.log"), 1).stdout;
    assert_says(&text, "No recompile storm: the logged server ran 1 shape");
    assert_says(&text, "an estimated 10.0 s of stalls");
    assert_says(&text, "no bucket held the step");
    assert_says(&text, "prompt (1, 700, 0) in 1 step");
    assert!(lines_to_add(&text).starts_with("(1, 768, 0)"), "{text}");
}

#[test]
fn a_histogram_that_creeps_over_the_cliff_foretells_a_storm() {
    let folder = Folder::new();
    folder.write("mine.txt", "(1, 2048, 256)\n(256, 1, 12288)");
    let steps: String =
        (12_280..12_320).map(|blocks| format!("decode,64,1,{blocks},1\n")).collect();
    folder.write("shapes.csv", format!("phase,batch,query,blocks,count\n{steps}"));
    let text = folder.run("check mine.txt --traffic shapes.csv", 1).stdout;
    assert_says(&text, "Recompile storm: the server would run 31 shapes");
    assert_says(lines_to_add(&text), "# snugfit limits: sharing_factor=4 (256, 1, 16384)");
}
