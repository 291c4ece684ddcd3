//! Request guards, token sources and metadata.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread;
use std::time::Duration;

use snugfit_metrics::TokenSource::{ExternalKvTransfer, LocalCacheHit, LocalCompute};
use snugfit_metrics::{
    ModelMetadata, Naming, Operation, Options, PromptTokens, RequestMetrics, Stage, TokenSource,
};

use crate::support::{Page, setup};

#[test]
fn a_request_records_each_stage_step_and_token() {
    let (registry, metrics) = setup(Options::default());
    let mut request = metrics.model("m").requests().enqueue();
    request.enter(Stage::Preprocessing);
    request.record_step(Duration::from_secs(40));
    request.add_tokens(Operation::Prefill, 900);
    for _ in 0..3 {
        drop(request.step());
        request.add_tokens(Operation::Decode, 7);
    }
    request.enter(Stage::Postprocessing);
    request.succeed();

    let page = Page::of(&registry);
    assert_eq!(page.values("snugfit_requests_total"), [1.0, 0.0]);
    assert_eq!(page.values("snugfit_request_stage_seconds_count"), [1.0, 1.0, 1.0]);
    assert_eq!(page.value("snugfit_request_first_step_seconds_sum"), 40.0);
    assert_eq!(page.value("snugfit_request_first_step_seconds_bucket le=\"50\""), 1.0);
    assert_eq!(page.value("snugfit_request_later_step_seconds_count"), 3.0);
    assert_eq!(page.values("snugfit_request_tokens_total"), [900.0, 21.0]);
    assert_eq!(page.value("snugfit_request_generated_tokens_sum"), 21.0);
}

#[test]
fn the_queue_counts_only_requests_that_wait() {
    let (registry, metrics) = setup(Options::default());
    let model = metrics.model("m");
    let load = || {
        let page = Page::of(&registry);
        (page.value("snugfit_requests_queued"), page.value("snugfit_requests_running"))
    };
    let (mut first, second) = (model.requests().enqueue(), model.requests().enqueue());
    assert_eq!(load(), (2.0, 0.0));
    first.enter(Stage::Inference);
    assert_eq!(load(), (1.0, 1.0));
    drop(second);
    assert_eq!(load(), (0.0, 1.0));
    first.succeed();
    assert_eq!(load(), (0.0, 0.0));
}

#[test]
fn an_early_return_and_a_panic_are_errors() {
    fn serve(requests: &RequestMetrics, model: fn() -> Option<()>) -> Option<()> {
        let mut request = requests.enqueue();
        let timer = request.step();
        model()?;
        drop(timer);
        request.succeed();
        Some(())
    }
    let (registry, metrics) = setup(Options::default());
    let model = metrics.model("m");
    assert_eq!(serve(model.requests(), || None), None);
    assert!(catch_unwind(AssertUnwindSafe(|| serve(model.requests(), || panic!("lost")))).is_err());

    let page = Page::of(&registry);
    assert_eq!(page.values("snugfit_requests_total"), [0.0, 2.0]);
    assert_eq!(page.value("snugfit_requests_running"), 0.0);
    assert_eq!(page.value("snugfit_request_stage_seconds_count inference"), 2.0);
    assert_eq!(page.value("snugfit_request_first_step_seconds_count"), 2.0);
    assert_eq!(page.value("snugfit_request_generated_tokens_count"), 0.0);
}

#[test]
fn requests_that_end_on_other_threads_are_all_counted() {
    let (registry, metrics) = setup(Options::default());
    let model = metrics.model("m");
    thread::scope(|scope| {
        for _ in 0..8 {
            let queue: Vec<_> = (0..500).map(|_| model.requests().enqueue()).collect();
            scope.spawn(|| {
                for (index, mut request) in queue.into_iter().enumerate() {
                    request.record_step(Duration::from_secs(1));
                    request.add_tokens(Operation::Decode, 3);
                    if index % 5 > 0 {
                        request.succeed();
                    }
                }
            });
        }
    });
    let page = Page::of(&registry);
    assert_eq!(page.values("snugfit_requests_total"), [3200.0, 800.0]);
    assert_eq!(page.value("snugfit_request_first_step_seconds_sum"), 4000.0);
    assert_eq!(page.value("snugfit_request_tokens_total decode"), 12_000.0);
    assert_eq!(page.value("snugfit_requests_queued"), 0.0);
    assert_eq!(page.value("snugfit_requests_running"), 0.0);
}

#[test]
fn a_negative_source_reads_as_zero_and_keeps_its_balance() {
    let mut tokens = PromptTokens::default();
    tokens.add(LocalCompute, 100);
    tokens.add(LocalCacheHit, -30);
    tokens.add(ExternalKvTransfer, 50);
    assert_eq!((tokens.get(LocalCacheHit), tokens.cached(), tokens.total()), (0, 50, 150));

    let (registry, metrics) = setup(Options::default());
    metrics.model("m").requests().record_prompt_tokens(tokens);
    assert_eq!(Page::of(&registry).values("snugfit_prompt_tokens_total"), [100.0, 0.0, 50.0]);

    tokens.add(LocalCacheHit, 31);
    assert_eq!(tokens.get(LocalCacheHit), 1);
    TokenSource::ALL.into_iter().for_each(|source| tokens.add(source, i64::MAX));
    assert_eq!(tokens.total(), u64::MAX);
}

#[test]
fn an_unknown_source_is_an_error() {
    for source in TokenSource::ALL {
        assert_eq!(source.to_string().parse::<TokenSource>().unwrap(), source);
    }
    let error = "disk".parse::<TokenSource>().unwrap_err().to_string();
    assert!(error.contains("\"disk\"") && error.contains("local_cache_hit"), "{error}");
}

#[test]
fn metadata_reads_and_writes_both_spellings() {
    let easydel = r#"{"batch_size":8,"sequence_length":4096,"dtype":"bf\"16","platfrom":"hpu"}"#;
    let conventional = easydel.replace("platfrom", "platform");
    let metadata = ModelMetadata::from_json(easydel).unwrap();
    assert_eq!(metadata.to_json(Naming::EasyDel), easydel);
    assert_eq!(metadata.to_json(Naming::Conventional), conventional);
    assert_eq!(serde_json::to_string(&metadata).unwrap(), conventional);
    assert_eq!(
        ModelMetadata::from_json(&conventional.replace('{', r#"{"new":1,"#)).unwrap(),
        metadata
    );
    assert_eq!(metadata.to_string().lines().last(), Some("platform: hpu"));

    let error = |json: &str| ModelMetadata::from_json(json).unwrap_err().to_string();
    assert!(error(&easydel.replace("dtype", "type")).contains("missing field `dtype`"));
    assert!(error(&easydel.replace('8', "\"8\"")).contains("expected u32"));
}

#[test]
fn new_metadata_replaces_the_old() {
    let (registry, metrics) = setup(Options::default());
    let (dtype, platform) = ("bfloat16".to_owned(), "hpu".to_owned());
    let old = ModelMetadata { batch_size: 8, sequence_length: 4096, dtype, platform };
    metrics.model("m").set_metadata(old.clone());
    metrics.model("m").set_metadata(ModelMetadata { batch_size: 16, ..old });

    let page = Page::of(&registry);
    assert_eq!(page.values("snugfit_model_info").len(), 1);
    assert_eq!(page.value("snugfit_model_info batch_size=\"16\" platform=\"hpu\""), 1.0);
}
