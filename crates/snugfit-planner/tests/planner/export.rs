//! Other engines: their default lists, fit rules, verdicts and flags.

use std::collections::BTreeMap;
use std::time::Duration;

use snugfit_bucketing::{Histogram, Ladder, Limits, Phase, Shape};
use snugfit_planner::export::{Axis, AxisCounts, Encoder, Engine, Export, Exporter, Verdict};
use snugfit_planner::{Budget, CostModel, PlanError};

fn limits(max_num_seqs: u32, max_num_batched_tokens: u32) -> Limits {
    Limits { max_num_seqs, max_num_batched_tokens, ..Limits::default() }
}

fn defaults(engine: Engine, limits: Limits) -> Vec<Vec<u32>> {
    engine.rules(&limits).into_iter().map(|rule| rule.default.into()).collect()
}

fn ladder<const N: usize>(sizes: [u32; N]) -> Ladder {
    Ladder::new(sizes).unwrap()
}

/// Fits to `fit` and judges on `later`, both along `axis`.
fn export(
    engine: Engine,
    limits: Limits,
    axis: Axis,
    [fit, later]: [&[(u32, u64)]; 2],
    budget: Option<Budget>,
) -> Result<Export, PlanError> {
    let [fit, later] =
        [fit, later].map(|steps| AxisCounts::default().with(axis, steps.iter().copied()));
    Exporter::new(engine, &limits, &CostModel::default())
        .traffic(&fit)
        .trial(&fit, &later)
        .export(budget)
}

#[test]
fn default_lists_are_the_engines_own() {
    let vllm = &defaults(Engine::Vllm, limits(256, 8192))[0];
    assert_eq!((vllm.len(), &vllm[..5], vllm[50]), (51, &[1, 2, 4, 8, 16][..], 512));
    assert_eq!(defaults(Engine::Vllm, limits(12, 8192)), [[1, 2, 4, 8, 12, 16, 24]]);
    assert_eq!(defaults(Engine::VllmSplit, limits(12, 8192))[1], [1, 2, 4, 8, 12]);

    let sglang = defaults(Engine::Sglang, limits(256, 8192));
    assert_eq!((sglang[0].len(), sglang[1].len()), (58, 36));
    assert_eq!(defaults(Engine::Sglang, limits(20, 8192))[1], [1, 2, 4, 8, 12, 16, 20]);
    assert_eq!(defaults(Engine::SglangLegacy, limits(20, 8192))[1], [1, 2, 4, 8, 12, 16]);
    let speculative = Limits { num_speculative_tokens: 2, ..limits(48, 8192) };
    assert_eq!(defaults(Engine::Sglang, speculative)[1][18..], [30, 32, 40, 44, 48]);

    assert_eq!(
        defaults(Engine::TensorRtLlm, limits(300, 8192))[0][17..],
        [120, 128, 192, 256, 300]
    );
    assert_eq!(defaults(Engine::Tpu, limits(8, 300)), [[16, 32, 64, 128, 256, 512]]);

    let neuron =
        |max_model_len| defaults(Engine::Neuron, Limits { max_model_len, ..Limits::default() });
    assert_eq!(neuron(1400)[0], [128, 256, 512, 1400]);
    assert_eq!(neuron(1500)[1], [128, 256, 512, 1024, 1500]);
}

#[test]
fn neuron_moves_an_exact_match_up_except_at_the_top() {
    let limits = Limits { num_speculative_tokens: 4, ..Limits::default() };
    let (rules, sizes) = (Engine::Neuron.rules(&limits), ladder([128, 256]));
    let picks =
        |list: usize| [123, 124, 127, 128, 256, 257].map(|step| rules[list].pick(&sizes, step));
    assert_eq!(picks(0), [Some(128), Some(128), Some(128), Some(256), Some(256), None]);
    assert_eq!(picks(1), [Some(128), Some(256), Some(256), Some(256), Some(256), None]);

    let steps: &[_] = &[(1024, 1000)];
    let export =
        export(Engine::Neuron, Limits::default(), Axis::PromptLength, [steps; 2], None).unwrap();
    assert_eq!(rules[0].pick(&export.lists[0].fitted, 1024), Some(1152));
}

#[test]
fn only_the_current_sglang_skips_a_graph_that_doubles_the_tokens() {
    let sizes = ladder([16, 3072, 8192]);
    let pick = |engine: Engine, step| engine.rules(&limits(8, 8192))[0].pick(&sizes, step);
    assert_eq!(
        [2, 3208, 4096].map(|step| pick(Engine::Sglang, step)),
        [Some(16), None, Some(8192)]
    );
    assert_eq!(pick(Engine::SglangLegacy, 3208), Some(8192));
}

#[test]
fn a_step_without_a_graph_is_a_miss_and_is_not_padded() {
    let steps = AxisCounts::default().with(Axis::StepTokens, [(50, 3), (850, 1)]);
    let score = Engine::Vllm.rules(&Limits::default())[0].score(&ladder([100]), &steps).unwrap();
    assert_eq!((score.padding_percent, score.missed_percent), (15.0, 25.0));
}

#[test]
fn every_list_ends_exactly_at_its_limit_whatever_the_verdict() {
    let cost = CostModel::default();
    let small: Histogram =
        [(Phase::Prompt, Shape::new(1, 16, 0), 9), (Phase::Decode, Shape::new(8, 1, 8), 9)]
            .into_iter()
            .collect();
    for (seqs, budget) in [(45, 317), (1, 700), (256, 16_640), (3, 3)] {
        let limits = Limits { max_model_len: 10_000, ..limits(seqs, budget) };
        let sizes = AxisCounts::from_shapes(&small, &limits);
        for engine in Engine::ALL {
            let export = Exporter::new(engine, &limits, &cost).trial(&sizes, &sizes).export(None);
            for list in export.unwrap().lists {
                let limit = match list.rule.axis {
                    Axis::DecodeRequests => seqs,
                    Axis::PromptLength | Axis::SequenceLength => 10_000,
                    _ => budget,
                };
                assert_eq!(list.recommended().top(), limit, "{engine:?}");
            }
        }
    }
}

#[test]
fn the_default_is_kept_when_fitting_shows_no_gain_on_later_steps() {
    let (odd, even): (&[_], &[_]) = (&[(35, 1000), (51, 1000)], &[(24, 1000), (64, 1000)]);
    let run = |traffic, budget| {
        export(Engine::TensorRtLlm, limits(128, 2048), Axis::DecodeRequests, traffic, budget)
            .unwrap()
    };

    let moved = run([odd, even], None);
    assert_eq!(moved.lists[0].verdict, Verdict::KeepDefault);
    assert_eq!(
        moved.settings,
        "cuda_graph_config:\n  enable_padding: true\n  max_batch_size: 128\n"
    );
    assert_eq!(run([odd, odd], None).lists[0].verdict, Verdict::LessPadding);
    assert_eq!(run([odd, even], Some(Budget::Buckets(5))).lists[0].verdict, Verdict::Constraints);
}

#[test]
fn every_kind_of_budget_is_met_or_refused_with_the_smallest_that_works() {
    let steps: Vec<_> = (1..=2000).map(|size| (size, 1)).collect();
    let run = |budget| {
        export(Engine::Sglang, limits(64, 2048), Axis::PrefillTokens, [&steps; 2], Some(budget))
    };
    let graphs = |budget| {
        run(budget).unwrap().lists.iter().map(|list| list.fitted.sizes().len()).sum::<usize>()
    };

    assert_eq!(graphs(Budget::Buckets(20)), 20);
    assert_eq!(graphs(Budget::WarmUp(Duration::from_secs(64))), 12);
    assert!((8..16).contains(&graphs(Budget::GraphMemory(256 << 20))));
    let padding = |budget| run(budget).unwrap().lists[0].trial.unwrap().fitted.padding_percent;
    assert!((9.0..=10.0).contains(&padding(Budget::Overhead(10.0))));

    let smallest = |budget| match run(budget) {
        Err(PlanError::BudgetTooSmall { smallest, .. }) => smallest,
        other => panic!("{other:?}"),
    };
    assert_eq!(smallest(Budget::Buckets(1)), Budget::Buckets(2));
    assert_eq!(smallest(Budget::WarmUp(Duration::ZERO)), Budget::WarmUp(Duration::from_secs(10)));
}

#[test]
fn the_tpus_own_largest_size_is_counted_and_never_repeated() {
    let run = |budget| {
        let steps: &[_] = &[(54, 1000)];
        export(
            Engine::Tpu,
            limits(8, budget),
            Axis::StepTokens,
            [steps; 2],
            Some(Budget::Buckets(2)),
        )
        .unwrap()
        .settings
    };
    assert_eq!(
        run(700),
        "export MIN_TOKEN_BUCKET=1024\n--additional-config '{\"compilation_sizes\":[700]}'\n"
    );
    // Not 64: a step just over it would cost 1024, so the one free size leaves some room.
    assert_eq!(
        run(1024),
        "export MIN_TOKEN_BUCKET=1024\n--additional-config '{\"compilation_sizes\":[80]}'\n"
    );
}

#[test]
fn flags_are_spelled_as_each_engine_expects() {
    let settings = |engine: Engine| {
        let lists =
            engine.rules(&Limits::default()).into_iter().zip([ladder([64, 512]), ladder([1, 8])]);
        let ladders: BTreeMap<_, _> = lists.map(|(rule, ladder)| (rule.axis, ladder)).collect();
        engine.settings(&Limits::default(), &ladders)
    };
    let expected = [
        (Engine::Vllm, "--cudagraph-capture-sizes 64 512"),
        (
            Engine::VllmSplit,
            r#"--compilation-config '{"prefill_cudagraph_capture_token_sizes":[64,512],"decode_cudagraph_capture_request_sizes":[1,8]}'"#,
        ),
        (Engine::Sglang, "--cuda-graph-bs-prefill 64 512 --cuda-graph-bs-decode 1 8"),
        (
            Engine::SglangLegacy,
            "--enable-piecewise-cuda-graph --piecewise-cuda-graph-tokens 64 512 --cuda-graph-bs 1 8",
        ),
        (
            Engine::TensorRtLlm,
            "cuda_graph_config:\n  enable_padding: true\n  batch_sizes: [64, 512]",
        ),
        (
            Engine::Neuron,
            r#"--additional-config '{"override_neuron_config":{"enable_bucketing":true,"context_encoding_buckets":[64,512],"token_generation_buckets":[1,8]}}'"#,
        ),
    ];
    for (engine, line) in expected {
        assert_eq!(settings(engine), format!("{line}\n"));
    }
}

#[test]
fn an_encoders_plan_holds_its_limits_and_follows_its_traffic() {
    let limits = Limits { max_num_seqs: 6, max_model_len: 100, ..Limits::default() };
    let encoder = Encoder { limits: &limits, cost: &CostModel::default(), alignment: 16 };
    assert_eq!(encoder.powers_of_two().len(), 4 * 4);

    let traffic = [(Phase::Prompt, Shape::new(1, 40, 0), 1000)].into_iter().collect();
    let plan = encoder.plan(&traffic, Budget::WarmUp(Duration::from_secs(10))).unwrap();
    assert_eq!(plan.prompt.as_slice(), [Shape::new(1, 48, 0), Shape::new(6, 100, 0)]);
    assert_eq!(
        encoder.plan(&Histogram::new(), Budget::Knee),
        Err(PlanError::NoTraffic(Budget::Knee))
    );
}
