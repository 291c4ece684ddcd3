//! A Prometheus server of the test's own.

use std::fs;
use std::net::SocketAddr;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{docs, promtool};
use crate::background::{Background, eventually};

pub(super) struct Prometheus {
    address: SocketAddr,
    _process: Background,
    _folder: TempDir,
}

impl Prometheus {
    /// Scrapes `targets` and evaluates the shipped rules, both every second.
    pub(super) fn start(targets: &[SocketAddr]) -> Self {
        // JSON is YAML.
        let configuration = json!({
            "global": { "scrape_interval": "1s", "evaluation_interval": "1s" },
            "rule_files": [docs("monitoring/rules.yml")],
            "scrape_configs": [{ "job_name": "test", "static_configs": [{ "targets": targets }] }],
        });
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("prometheus.yml"), configuration.to_string()).unwrap();

        let mut process =
            Background::start(Command::new("prometheus").current_dir(&folder).args([
                "--config.file=prometheus.yml",
                "--storage.tsdb.path=data",
                "--web.listen-address=127.0.0.1:0",
            ]));
        Self { address: process.address("Listening on"), _process: process, _folder: folder }
    }

    /// The values that `query` has now.
    fn values(&self, query: &str) -> Result<Vec<f64>, String> {
        let mut command = promtool(&format!("query instant --format=json http://{}", self.address));
        let output = command.arg(query).output().unwrap();
        let series: Vec<Value> = serde_json::from_slice(&output.stdout)
            .map_err(|_| format!("{query}: {}", String::from_utf8_lossy(&output.stderr)))?;
        let value = |series: &Value| series["value"][1].as_str()?.parse().ok();
        Ok(series.iter().map(|series| value(series).unwrap()).collect())
    }

    #[track_caller]
    fn expect(&self, query: &str, wanted: &str, holds: impl Fn(&[f64]) -> bool) {
        eventually(|| {
            let values = self.values(query)?;
            holds(&values).then_some(()).ok_or(format!("{query} is {values:?}, not {wanted}"))
        });
    }

    /// Waits until `query` has this one value.
    #[track_caller]
    pub(super) fn expect_value(&self, query: &str, value: u64) {
        self.expect(query, &value.to_string(), |values| values == [value as f64]);
    }

    /// Waits until `query` has series, and each could be drawn.
    #[track_caller]
    pub(super) fn expect_data(&self, query: &str) {
        self.expect(query, "finite data", |values| {
            !values.is_empty() && values.iter().all(|value| value.is_finite())
        });
    }
}
