//! Checks the embeddings against sentence-transformers, and the experiment on a small scale.

use std::env;
use std::io::Write;
use std::sync::LazyLock;

use serde::Deserialize;
use snugfit::pjrt::{PLUGIN_VARIABLE, Pjrt};
use snugfit::planner::Grid;

use crate::bert::Config;
use crate::compare::{self, difference};
use crate::embedder::{Embedder, powers_of_two};
use crate::model::{MAX_LENGTH, Model};
use crate::{hub, stream};

static MODEL: LazyLock<Option<Model>> = LazyLock::new(|| {
    let skip = |why: String| {
        // Not `eprintln!`, which the harness hides when a test passes.
        let _ = writeln!(std::io::stderr(), "SKIPPED: the tests that run the model: {why}");
        None
    };
    let Some(plugin) = env::var_os(PLUGIN_VARIABLE) else {
        assert!(env::var("CI").as_deref() != Ok("true"), "{PLUGIN_VARIABLE} is not set");
        return skip(format!("{PLUGIN_VARIABLE} is not set"));
    };
    match hub::fetch() {
        Ok(folder) => Some(Model::load(&folder, Pjrt::open(plugin).unwrap()).unwrap()),
        // Someone else's server being down is no fault of this code, even in CI.
        Err(error) => skip(format!("{error:#}")),
    }
});

#[derive(Deserialize)]
struct Reference {
    text: String,
    embedding: Vec<f32>,
}

#[test]
fn embeddings_match_sentence_transformers_however_they_are_padded() {
    let Some(model) = &*MODEL else { return };
    let (texts, expected): (Vec<_>, Vec<_>) = (include_str!("../fixtures/reference.jsonl").lines())
        .map(|line| serde_json::from_str(line).unwrap())
        .map(|Reference { text, embedding }| (text, embedding))
        .unzip();
    let rows = model.tokenize(&texts, MAX_LENGTH).unwrap();
    assert_eq!(rows.iter().map(Vec::len).collect::<Vec<_>>(), [4, 12, 15, 28, 51, 256]);

    let largest = (7, MAX_LENGTH);
    let mut padded = Embedder::warm_up(model, Grid::from_iter([largest]), largest).unwrap();
    let together = padded.embed(&rows).unwrap();
    assert_eq!(together.len(), expected.len());
    for ((found, expected), text) in together.iter().zip(&expected).zip(&texts) {
        assert_eq!(found.len(), expected.len());
        let difference = difference(found, expected);
        assert!(difference < 1e-5, "off by {difference}: {text}");
    }

    let mut unpadded = Embedder::warm_up(model, Grid::default(), largest).unwrap();
    let alone = unpadded.embed(&rows[..1]).unwrap();
    assert!(difference(&alone[0], &together[0]) < 1e-5);
}

#[test]
fn only_the_strategy_without_buckets_compiles_after_warm_up() {
    let Some(model) = &*MODEL else { return };
    let rows: Vec<_> = (0..60).map(|row| vec![2000 + row; 3 + row as usize % 7]).collect();
    let comparison = compare::run(model, &stream::batches(&rows, 3, 0), (3, 16), 2).unwrap();

    let [exact, maximum, powers, fitted] = &comparison.strategies[..] else { panic!() };
    assert_eq!([maximum.graphs, powers.graphs, fitted.graphs], [1, 3, 3]);
    assert_eq!([maximum, powers, fitted].map(|outcome| outcome.late_compiles), [0; 3]);
    assert!(exact.late_compiles > 0);
    assert!(comparison.largest_difference < 1e-5);
    assert!(comparison.to_string().contains("| Fitted plan | 3 |"), "{comparison}");
}

#[test]
fn powers_of_two_end_at_the_limits() {
    let buckets: Vec<_> = powers_of_two((3, 40)).iter().collect();
    let expected = [1, 2, 3].map(|batch| [16, 32, 40].map(|length| (batch, length)));
    assert_eq!(buckets, expected.as_flattened());
}

#[test]
fn blank_lines_end_paragraphs() {
    let text = "\none\n  two\n\n\nthree\r\n \r\nfour";
    assert_eq!(stream::paragraphs(text), ["one two", "three", "four"]);
}

#[test]
fn a_model_that_the_program_would_get_wrong_is_refused() {
    let parse = |model_type: &str, hidden_act: &str| {
        serde_json::from_value::<Config>(serde_json::json!({
            "model_type": model_type, "hidden_act": hidden_act, "hidden_size": 8,
            "intermediate_size": 8, "num_attention_heads": 2, "num_hidden_layers": 1,
            "vocab_size": 8, "type_vocab_size": 2, "max_position_embeddings": 8,
            "layer_norm_eps": 1e-12,
        }))
    };
    assert!(parse("bert", "gelu").is_ok());
    assert!(parse("roberta", "gelu").is_err());
    assert!(parse("bert", "relu").is_err());
}

#[test]
fn batches_take_every_size_and_lose_no_row() {
    let rows: Vec<_> = (0..1000).collect();
    let batches = stream::batches(&rows, 5, 0);
    assert_eq!(batches.concat(), rows);
    let sizes: std::collections::BTreeSet<_> = batches.iter().map(|batch| batch.len()).collect();
    assert!(sizes.into_iter().eq(1..=5));
}
