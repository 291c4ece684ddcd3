//! Names: several models on one page, awkward ones, and EasyDeL's.

use std::collections::BTreeSet;
use std::time::Duration;

use snugfit_metrics::{
    DeviceMemory, Format, Metrics, ModelMetadata, Naming, Operation, Options, Phase, Registry,
    easydel,
};

use crate::support::{Page, setup};

#[test]
fn models_share_families_and_a_name_asked_twice_shares_series() {
    for naming in [Naming::Conventional, Naming::EasyDel] {
        let (registry, metrics) = setup(Options::default().naming(naming));
        for name in ["a-b", "a.b", "a-b"] {
            metrics.model(name).requests().enqueue().succeed();
            metrics.model(name).record_miss(Phase::Prompt);
        }
        let page = Page::of(&registry);
        assert_eq!(page.values("snugfit_misses_total prompt"), [2.0, 1.0]);
        let mut seen = BTreeSet::new();
        for (series, _) in page.0.lines().filter_map(|line| line.rsplit_once(' ')) {
            assert!(seen.insert(series), "{series} appears twice");
        }
    }
}

#[test]
fn registries_are_independent_and_keep_their_prefix_and_labels() {
    let (other, metrics) = setup(Options::default());
    let mut registry = Registry::with_prefix("engine");
    let rank = registry.sub_registry_with_label(("rank".into(), "3".into()));
    Metrics::register(rank).model("m").record_miss(Phase::Decode);
    metrics.model("m");

    assert_eq!(Page::of(&registry).value("engine_snugfit_misses_total rank=\"3\" decode"), 1.0);
    assert_eq!(Page::of(&other).value("snugfit_misses_total decode"), 0.0);
}

#[test]
fn a_model_name_stays_text() {
    let (registry, metrics) = setup(Options::default().naming(Naming::EasyDel));
    metrics.model("7b/é \"x\"\\\n").requests();
    for format in [Format::Text, Format::OpenMetrics] {
        let page = format.encode(&registry).unwrap();
        assert!(page.contains(r#"snugfit_steps_total{model="7b/é \"x\"\\\n",phase="#), "{page}");
        assert!(page.contains("\n_7b____x____model_queue_size{"), "{page}");
    }
}

#[test]
fn easydel_dashboards_find_their_series() {
    let (registry, metrics) = setup(Options::default().naming(Naming::EasyDel));
    let model = metrics.model("llama-3.1");
    let mut request = model.requests().enqueue();
    request.record_step(Duration::from_millis(30));
    request.add_tokens(Operation::Decode, 20);
    request.succeed();
    model.record_compile("_compile_and_lower_funs", Duration::from_secs(7));
    let (dtype, platform) = ("bfloat16".to_owned(), "tpu".to_owned());
    model.set_metadata(ModelMetadata { batch_size: 8, sequence_length: 4096, dtype, platform });
    let probe = || Ok(Some(DeviceMemory { used: 5, peak: None, total: Some(9) }));
    let _sampler = metrics.memory_sampler().device("0", probe).start().unwrap();

    let page = Page::of(&registry);
    for (selector, expected) in [
        (r#"inference_requests_total status="success""#, 1),
        (r#"inference_latency_count stage="inference""#, 1),
        (r#"first_step_inference_latency_bucket le="0.05""#, 1),
        (r#"afterward_inference_latency_count"#, 0),
        (r#"queue_size"#, 0),
        (r#"token_throughput_total operation="output""#, 20),
        (r#"generation_length_bucket le="32768""#, 1),
        (r#"compilation_time_seconds_bucket function_name="_compile_and_lower_funs" le="7.5""#, 1),
        (r#"metadata_info batch_size="8" sequence_length="4096" platfrom="tpu""#, 1),
    ] {
        let selector = format!(r#"llama_3_1_model_{selector} model_name="llama_3_1""#);
        assert_eq!(page.value(&selector), f64::from(expected), "{selector}");
    }
    let device = r#"llama_3_1_jax_memory_used_bytes device_id="0" memory_type="#;
    assert_eq!(page.values(device), [5.0, 0.0]);
    assert_eq!(page.values("llama_3_1_host_memory_used_bytes type=").len(), 3);
}

#[test]
fn histograms_keep_easydels_bounds_and_reach_further() {
    let (registry, metrics) = setup(Options::default().naming(Naming::EasyDel));
    metrics.model("m").requests();
    metrics.model("m").record_compile("f", Duration::ZERO);

    let page = Page::of(&registry);
    for (family, bounds) in [
        ("inference_latency", "0.001 0.005 0.01 0.025 0.05 0.1 0.25 0.5 1 2.5 5 1000"),
        ("generation_length", "16 32 64 128 256 512 1024 2048 4096 8192 16384 32768"),
        ("compilation_time_seconds", "0.005 0.01 0.025 0.05 0.075 0.1 0.25 0.5 0.75 1 2.5 5 7.5"),
        ("compilation_time_seconds", "10 1800"),
    ] {
        for bound in bounds.split(' ') {
            let selector = format!("m_model_{family}_bucket le=\"{bound}\"");
            assert!(!page.values(&selector).is_empty(), "{selector}");
        }
    }
}

#[test]
fn easydel_switches_are_read_as_it_reads_them() {
    let values = [None, Some("Easy"), Some("1"), Some("on"), Some("")];
    assert_eq!(values.map(easydel::records_metrics), [true, true, true, false, false]);

    let ports = [None, Some(9000), Some(0), Some(-1)].map(|p| easydel::metrics_port(8000, p));
    assert_eq!(ports, [Some(8001), Some(9000), None, None]);
    assert_eq!(easydel::metrics_port(u16::MAX, None), None);
}
