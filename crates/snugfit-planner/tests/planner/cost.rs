//! Cost models: the formula, the stored form, derivation and fitting.

use std::num::NonZeroU32;

use serde_json::{Value, json};
use snugfit_bucketing::{Phase, Shape};
use snugfit_planner::CostModel;
use snugfit_planner::cost::{Architecture, BucketCost, Card, CostError, StepCost, Timing};

const STORED: &str = r#"{"version":1,"name":"default-8b",
    "prompt_micros":{"base":8000,"per_token":50,"per_attention":0.0035},
    "decode_micros":{"base":8000,"per_token":50,"per_attention":0.065},
    "compile_seconds":{"base":5,"per_token":0},
    "graph_bytes":{"base":16777216,"per_token":8192}}"#;

#[track_caller]
fn assert_near(value: f64, expected: f64, tolerance: f64) {
    assert!((value - expected).abs() <= expected.abs() * tolerance, "{value} is not {expected}");
}

fn dense_8b() -> Value {
    json!({"hidden_size": 4096, "num_hidden_layers": 32, "num_attention_heads": 32,
        "num_key_value_heads": 8, "intermediate_size": 14336, "vocab_size": 128_256,
        "hidden_act": "silu", "torch_dtype": "bfloat16"})
}

fn with(mut config: Value, more: Value) -> Value {
    config.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    config
}

fn architecture(config: &Value) -> Architecture {
    Architecture::from_config(&config.to_string()).unwrap()
}

fn derive(config: &Value, cards: u32) -> CostModel {
    let cards = NonZeroU32::new(cards).unwrap();
    CostModel::derive("test", &architecture(config), Card::KNOWN[0].1, cards).unwrap()
}

fn timings(phase: Phase, shapes: &[[u32; 3]], seconds: impl Fn(Shape) -> f64) -> Vec<Timing> {
    let timing = |shape: Shape| Timing { phase, shape, seconds: seconds(shape) };
    shapes.iter().map(|&shape| timing(shape.into())).collect()
}

#[test]
fn the_default_follows_its_documented_formula() {
    let model = CostModel::default();
    let prompt = 8000.0 + 50.0 * 1024.0 + 0.0035 * 1024.0 * (512.0 + 8.0 * 128.0);
    assert_near(model.step_micros(Phase::Prompt, Shape::new(2, 512, 8), 128), prompt, 1e-12);
    let decode = 8000.0 + 50.0 * 16.0 + 0.065 * 300.0 * 64.0;
    assert_near(model.step_micros(Phase::Decode, Shape::new(16, 1, 300), 64), decode, 1e-12);
}

#[test]
fn a_model_stored_by_the_first_release_still_opens() {
    assert_eq!(serde_json::from_str::<CostModel>(STORED).unwrap(), CostModel::default());
    let written = serde_json::to_string(&CostModel::default()).unwrap();
    assert_eq!(serde_json::from_str::<CostModel>(&written).unwrap(), CostModel::default());
}

#[test]
fn a_stored_model_is_validated() {
    let error = |from, to| {
        serde_json::from_str::<CostModel>(&STORED.replace(from, to)).unwrap_err().to_string()
    };
    assert!(error(r#""version":1"#, r#""version":2"#).contains("version 2"));
    assert!(error("0.065", "-1").contains("the decode attention time is -1"));
    assert!(error(r#""base":5"#, r#""base":1e300"#).contains("compile time"));
    assert!(error(r#"8000,"per_token":50"#, r#"0,"per_token":0"#).contains("cost nothing"));
}

#[test]
fn an_8b_model_on_gaudi_2_lands_near_the_default() {
    let derived = derive(&dense_8b(), 1);
    for phase in Phase::ALL {
        let (ours, default) = (derived.step_cost(phase), CostModel::default().step_cost(phase));
        assert_near(ours.base, default.base, 0.05);
        assert_near(ours.per_token, default.per_token, 0.05);
        assert_near(ours.per_attention, default.per_attention, 0.05);
    }
}

#[test]
fn cache_heads_are_split_over_cards_but_never_below_one() {
    let cache =
        |config: &Value, cards| derive(config, cards).step_cost(Phase::Decode).per_attention;
    let grouped = dense_8b();
    let ungrouped = with(dense_8b(), json!({"num_key_value_heads": null}));
    assert_near(cache(&ungrouped, 1), 4.0 * cache(&grouped, 1), 1e-12);
    assert_near(cache(&grouped, 8), cache(&grouped, 1) / 8.0, 1e-12);
    assert_near(cache(&grouped, 16), cache(&grouped, 8), 1e-12);

    let hybrid = with(
        dense_8b(),
        json!({"layer_types": (["linear_attention", "full_attention"].repeat(16))}),
    );
    assert_near(cache(&hybrid, 1), cache(&grouped, 1) / 2.0, 1e-12);
}

#[test]
fn experts_are_all_read_but_only_some_multiply() {
    // Mixtral 8x7B has 46.7B parameters, of which 12.9B are active.
    let experts = json!({"num_local_experts": 8, "num_experts_per_tok": 2, "vocab_size": 32000});
    let mixtral = architecture(&with(dense_8b(), experts));
    assert_near(mixtral.read_parameters, 46.7e9, 0.01);
    assert_near(mixtral.active_parameters, 12.9e9, 0.03);

    // DeepSeek-V3 has 671B and 37B.
    let deepseek = architecture(&json!({"hidden_size": 7168, "num_hidden_layers": 61,
        "num_attention_heads": 128, "kv_lora_rank": 512, "q_lora_rank": 1536,
        "qk_rope_head_dim": 64, "qk_nope_head_dim": 128, "v_head_dim": 128,
        "intermediate_size": 18432, "moe_intermediate_size": 2048, "n_routed_experts": 256,
        "n_shared_experts": 1, "num_experts_per_tok": 8, "first_k_dense_replace": 3,
        "vocab_size": 129_280, "quantization_config": {"quant_method": "fp8"}}));
    assert_near(deepseek.read_parameters, 671e9, 0.01);
    assert_near(deepseek.active_parameters, 37e9, 0.05);
    assert_eq!((deepseek.weight_bits, deepseek.cache_bits), (8, 16));
}

#[test]
fn a_nested_language_model_inherits_the_outer_data_type() {
    let text = with(dense_8b(), json!({"torch_dtype": null}));
    let nested =
        architecture(&json!({"hidden_size": 1152, "dtype": "float32", "text_config": text}));
    assert_eq!(nested.read_parameters, architecture(&dense_8b()).read_parameters);
    assert_eq!(nested.weight_bits, 32);
}

#[test]
fn a_missing_dimension_is_named() {
    let error = Architecture::from_config(r#"{"hidden_size": 64, "num_hidden_layers": 0}"#);
    assert_eq!(error, Err(CostError::Dimension("num_hidden_layers")));
}

#[test]
fn fitting_recovers_the_model_that_made_the_times() {
    let prompt = StepCost { base: 3000.0, per_token: 21.0, per_attention: 0.001 };
    let decode = StepCost { base: 2500.0, per_token: 80.0, per_attention: 0.02 };
    let truth = CostModel::new("truth", prompt, decode).unwrap();
    let time =
        |phase, shapes| timings(phase, shapes, |shape| truth.step_micros(phase, shape, 128) / 1e6);
    let mut steps = time(Phase::Prompt, &[[1, 128, 0], [1, 8192, 0], [1, 512, 900], [4, 256, 0]]);
    steps.extend(time(Phase::Decode, &[[1, 1, 32], [64, 1, 128], [8, 1, 9000]]));

    let fitted = CostModel::default().fit_steps(&steps, 128).unwrap();
    for (phase, expected) in [(Phase::Prompt, prompt), (Phase::Decode, decode)] {
        assert_near(fitted.step_cost(phase).base, expected.base, 1e-6);
        assert_near(fitted.step_cost(phase).per_token, expected.per_token, 1e-6);
        assert_near(fitted.step_cost(phase).per_attention, expected.per_attention, 1e-6);
    }
}

#[test]
fn fitting_weighs_relative_error_and_keeps_coefficients_non_negative() {
    // Times that fall with size would need negative slopes, so only the base is left. Its best
    // value is Σ(1/t) ÷ Σ(1/t²), which is far below the mean.
    let shapes = [[1, 1, 0], [1, 2, 0], [1, 4, 0]];
    let steps = timings(Phase::Prompt, &shapes, |shape| 4.0 / f64::from(shape.query));
    let fitted = CostModel::default().fit_steps(&steps, 128).unwrap();
    let StepCost { base, per_token, per_attention } = fitted.step_cost(Phase::Prompt);
    assert_near(base, 1.75 / 1.3125 * 1e6, 1e-9);
    assert_eq!((per_token, per_attention), (0.0, 0.0));
    assert_eq!(fitted.step_cost(Phase::Decode), CostModel::default().step_cost(Phase::Decode));
}

#[test]
fn compile_times_are_fitted_from_as_little_as_one_bucket() {
    let fit = |shapes| {
        let compiles = timings(Phase::Prompt, shapes, |shape| 2.0 + f64::from(shape.query) / 100.0);
        CostModel::default().fit_compiles(&compiles).unwrap()
    };
    assert_near(
        fit(&[[1, 100, 0], [1, 400, 0]]).compile_seconds(Shape::new(2, 500, 7)),
        12.0,
        1e-9,
    );
    assert_near(fit(&[[1, 100, 0]]).compile_seconds(Shape::new(2, 500, 7)), 3.0, 1e-9);
}

#[test]
fn unusable_measurements_are_refused() {
    let fit = |shapes, seconds| {
        CostModel::default().fit_steps(&timings(Phase::Decode, shapes, |_| seconds), 128)
    };
    assert_eq!(fit(&[], 1.0), Err(CostError::NoTimings));
    assert!(matches!(fit(&[[1, 1, 1]; 5], 1.0), Err(CostError::TooFewShapes { shapes: 1, .. })));
    for seconds in [0.0, -1.0, f64::NAN, f64::INFINITY] {
        assert!(matches!(fit(&[[1, 1, 1]], seconds), Err(CostError::Time { .. })));
    }
    assert!(CostModel::default().with_graph_bytes(BucketCost::flat(f64::NAN)).is_err());
}
