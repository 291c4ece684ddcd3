//! `snugfit cost`, and the cost model's flags.

use crate::folder::{Folder, SMALL, assert_says, number};

const CONFIG: &str = r#"{"hidden_size": 4096, "num_hidden_layers": 32, "num_attention_heads": 32,
    "num_key_value_heads": 8, "intermediate_size": 14336, "vocab_size": 128000}"#;

#[test]
fn a_derived_model_is_stored_read_back_and_named_in_a_plan() {
    let folder = Folder::new();
    folder.write("config.json", format!("\u{feff}{CONFIG}"));
    let derived = folder.json("cost --model-config config.json --card Gaudi2 -o model.json", 0);
    assert!((7000.0..8500.0).contains(&number(&derived["decode_micros"]["base"])), "{derived}");
    assert_eq!(folder.json("cost --cost-model model.json", 0)["name"], derived["name"]);

    let command = format!("plan {SMALL} --cost-model model.json --max-buckets 4 --format gaudi");
    assert_says(&folder.run(&command, 0).stdout, "cost model: 7.5B at 16 bits on 1 x gaudi2");
}

#[test]
fn measured_times_give_back_the_model_that_made_them() {
    let folder = Folder::new();
    let rows: String = [(1, 10), (8, 100), (32, 200), (16, 900)]
        .map(|(batch, blocks)| {
            let micros = 5000 + 100 * batch + 128 * blocks;
            format!("decode,{batch},1,{blocks},{}\n", f64::from(micros) / 1e6)
        })
        .concat();
    folder.write("steps.csv", format!("phase,batch,query,blocks,seconds\n{rows}"));
    let model = folder.json("cost --step-times steps.csv", 0);
    for (name, value) in [("base", 5000.0), ("per_token", 100.0), ("per_attention", 1.0)] {
        assert!((number(&model["decode_micros"][name]) / value - 1.0).abs() < 1e-6, "{model}");
    }
    assert_eq!(model["name"], "default-8b, steps fitted to steps.csv");
}

#[test]
fn what_cannot_make_a_model_is_refused_with_its_cause() {
    let folder = Folder::new();
    folder.write("config.json", CONFIG);
    folder.write("empty.json", "{}");
    let mut later = folder.json("cost", 0);
    later["version"] = 2.into();
    folder.write("later.json", later.to_string());
    for (flags, complaint) in [
        ("--model-config config.json", "needs --card"),
        ("--model-config empty.json --card h100", "no positive `hidden_size`"),
        ("--cost-model config.json", "config.json is not a cost model"),
        ("--cost-model later.json", "version 2 is not known"),
        ("--seconds-per-graph=-1", "is -1"),
    ] {
        assert_says(&folder.run(&format!("cost {flags}"), 2).stderr, complaint);
    }
}
