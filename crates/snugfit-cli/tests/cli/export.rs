//! `snugfit plan` for other engines and for encoders.

use serde_json::json;
use snugfit::bucketing::{Phase, PlanFile, Shape};

use crate::folder::{Folder, SMALL, assert_says, list, number};

#[test]
fn each_engine_gets_its_own_flags() {
    let folder = Folder::new();
    for (engine, start) in [
        ("vllm", "--cudagraph-capture-sizes "),
        ("vllm-split", "--compilation-config '{\"prefill_cudagraph_capture_token_sizes\":["),
        ("sglang", "--cuda-graph-bs-prefill "),
        ("sglang-legacy", "--enable-piecewise-cuda-graph --piecewise-cuda-graph-tokens "),
        ("tensorrt-llm", "cuda_graph_config:\n  enable_padding: true\n"),
        ("tpu", "export MIN_TOKEN_BUCKET=1024\n--additional-config '{\"compilation_sizes\":["),
        ("neuron", "--additional-config '{\"override_neuron_config\":{\"enable_bucketing\":true,"),
    ] {
        let command = format!("plan requests.csv {SMALL} --engine {engine} -o flags.txt");
        let (text, flags) = (folder.run(&command, 0).stdout, folder.read("flags.txt"));
        assert!(flags.starts_with(start) && text.ends_with(&flags), "{text}");
        assert_says(&text, "List Sizes Padding No graph");
    }
}

#[test]
fn a_token_list_beats_the_default_of_its_length_and_is_stored_for_a_runtime() {
    let plan = Folder::new().json(&format!("plan requests.csv {SMALL} --engine tpu"), 0);
    let (fitted, default) = (&plan["lists"][0]["fitted"], &plan["lists"][0]["default"]);
    assert_eq!(default["sizes"], json!([16, 32, 64, 128, 256, 512, 1024]));
    assert!(list(&fitted["sizes"]).len() <= 7);
    assert!(number(&fitted["padding_percent"]) < number(&default["padding_percent"]));
    let stored: PlanFile = serde_json::from_value(plan.clone()).unwrap();
    assert_eq!(json!(stored.ladders["step_tokens"]), fitted["sizes"]);
}

#[test]
fn the_default_is_recommended_when_fitting_gains_nothing() {
    let folder = Folder::new();
    folder.write("shapes.csv", "phase,batch,query,blocks,count\ndecode,8,1,40,900\n");
    let command = format!("plan shapes.csv {SMALL} --engine tensorrt-llm");
    let text = folder.run(&command, 0).stdout;
    assert_says(&text, "use the default list for decode-requests: fitting showed no clear gain");
    assert!(text.ends_with("max_batch_size: 16\n"), "{text}");
}

#[test]
fn a_list_ends_exactly_at_the_token_budget() {
    let folder = Folder::new();
    for (engine, budget) in [("vllm", 317), ("sglang", 700), ("tpu", 16_640)] {
        let plan =
            folder.json(&format!("plan --engine {engine} --max-num-batched-tokens {budget}"), 0);
        let tokens = &plan["ladders"][plan["lists"][0]["axis"].as_str().unwrap()];
        assert_eq!(list(tokens).last(), Some(&json!(budget)), "{engine}");
    }
}

#[test]
fn sizes_are_pinned_aligned_and_capped_list_by_list() {
    let flags = "--pin 777 --pin decode-requests=11 --align 64 --max-size 896 --max-buckets 12";
    let plan = Folder::new().json(&format!("plan requests.csv {SMALL} --engine sglang {flags}"), 0);
    let (tokens, requests) =
        (&plan["ladders"]["prefill_tokens"], &plan["ladders"]["decode_requests"]);
    assert!(list(tokens).contains(&json!(777)) && list(requests).contains(&json!(11)));
    assert!(list(tokens).iter().all(|size| size == 777 || number(size) % 64.0 == 0.0), "{tokens}");
    assert_eq!(list(tokens).last(), Some(&json!(896)));
    assert!(list(tokens).len() + list(requests).len() <= 12);
}

#[test]
fn an_encoder_gets_a_grid_that_holds_its_limits_and_beats_powers_of_two() {
    let folder = Folder::new();
    let steps = "phase,batch,query,blocks,count\nprompt,5,70,0,600\nprompt,20,140,0,300\n";
    folder.write("shapes.csv", steps);
    let plan =
        folder.json("plan shapes.csv --engine encoder --max-buckets 12 --report page.html", 0);
    let overhead = |row: usize| number(&plan["comparison"][row]["overhead_percent"]);
    assert!(overhead(0) * 3.0 < overhead(1), "{plan}");
    assert_says(&folder.read("page.html"), "powers of two");

    let stored: PlanFile = serde_json::from_value(plan).unwrap();
    let largest = Shape::new(32, 512, 0);
    assert_eq!(stored.plan.first_fit(Phase::Prompt, largest), Some(largest));
    assert!(stored.plan.decode.is_empty());
}
