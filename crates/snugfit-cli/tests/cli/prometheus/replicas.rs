//! Two replaying replicas, added up by Prometheus.

use std::fs;

use serde_json::Value;

use super::server::Prometheus;
use super::{docs, installed};
use crate::background::Background;
use crate::support::process;

/// Too few for the trace, so that the replica that keeps their holes misses and compiles late.
const SPARSE_BUCKETS: &str = "(1, 256, 0)\n(2, 1, 8)\n";

/// A replay that serves its metrics and waits for a trace on standard input.
fn replica(buckets: &[&str]) -> Background {
    let mut command = process();
    command.args("replay - --listen 127.0.0.1:0 --linger 3600 --format json".split(' '));
    command.args("--max-num-seqs 8 --max-model-len 2048 --max-num-batched-tokens 1024".split(' '));
    Background::start(command.args(buckets))
}

fn trace(requests: u32) -> String {
    let rows = (0..requests).map(|n| format!("{},{},{}\n", n / 4, 30 + n * 137 % 1500, 2 + n % 19));
    "arrived_at,num_prefill_tokens,num_decode_tokens\n".to_owned() + &rows.collect::<String>()
}

/// Every query of the dashboard, as Grafana sends it with "All" selected.
fn dashboard_queries() -> Vec<String> {
    let text = fs::read_to_string(docs("monitoring/dashboard.json")).unwrap();
    let dashboard: Value = serde_json::from_str(&text).unwrap();
    let list = |value: &Value| value.as_array().cloned().unwrap();
    let text = |value: &Value| value.as_str().unwrap().to_owned();

    let panels = list(&dashboard["panels"]).into_iter().flat_map(|panel| list(&panel["targets"]));
    // `label_values` is Grafana's own function.
    let variables = list(&dashboard["templating"]["list"]).into_iter().filter_map(|variable| {
        let query = text(&variable["query"]);
        let (series, label) = query.strip_prefix("label_values(")?.rsplit_once(", ")?;
        Some(format!("count by ({}) ({series})", label.strip_suffix(')')?))
    });
    let values =
        [("$model", ".*"), ("$instance", ".*"), ("$__rate_interval", "1h"), ("$__range", "1h")];
    (panels.map(|target| text(&target["expr"])).chain(variables))
        .map(|query| values.iter().fold(query, |query, (name, value)| query.replace(name, value)))
        .collect()
}

#[test]
fn sums_equal_the_replays_own_totals_and_the_dashboard_has_data() {
    if !installed("prometheus") || !installed("promtool") {
        return;
    }
    let sparse = tempfile::NamedTempFile::new().unwrap();
    fs::write(&sparse, SPARSE_BUCKETS).unwrap();
    let mut replicas = [
        replica(&["--strategy", "exp"]),
        replica(&["--keep-holes", "--buckets", sparse.path().to_str().unwrap()]),
    ];
    let prometheus = Prometheus::start(&replicas.each_mut().map(|one| one.address("/metrics")));

    // Rates need a sample from before the steps, so the traces are held back until there is one.
    prometheus.expect_value(r#"count(snugfit_steps_total{phase="decode"} == 0)"#, 2);
    for (replica, requests) in replicas.iter_mut().zip([60, 35]) {
        replica.send(&trace(requests));
        replica.close_input();
    }
    let summaries = replicas.each_mut().map(Background::json);

    for (key, series) in [
        ("steps", "snugfit_steps_total"),
        ("steps", "snugfit_step_host_seconds_count"),
        ("misses", "snugfit_misses_total"),
        ("compiles_after_warmup", "snugfit_compiles_after_warmup_total"),
        ("real_tokens", "snugfit_real_tokens_total"),
        ("padded_tokens", "snugfit_padded_tokens_total"),
        ("requests", r#"snugfit_requests_total{status="success"}"#),
    ] {
        let total = summaries.iter().map(|summary| summary[key].as_u64().unwrap()).sum();
        assert!(total > 0, "{key} is zero, which proves nothing");
        prometheus.expect_value(&format!("sum({series})"), total);
    }

    let queries = dashboard_queries();
    assert!(!queries.is_empty());
    queries.iter().for_each(|query| prometheus.expect_data(query));

    prometheus.expect_data("model_phase_axis:snugfit_overhead:ratio_rate7d");
    prometheus.expect_data("instance:snugfit_host_memory_available:ratio");
    let alerting = r#"count by (instance) (ALERTS{alertname="SnugfitCompileAfterWarmup"})"#;
    prometheus.expect_value(&format!("count({alerting})"), 1);
}
