//! Compile times, compiles after warm-up, and warm-up progress.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::metrics::histogram::Histogram;

use crate::Phase;
use crate::model::Model;
use crate::naming::Names;
use crate::page::Page;

/// EasyDeL's bounds, carried on past 10 s: one shape can take minutes.
const COMPILE_SECONDS: [f64; 20] = [
    0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1.0, 2.5, 5.0, 7.5, 10.0, 20.0, 40.0,
    80.0, 160.0, 600.0, 1800.0,
];

#[derive(Debug, Default)]
pub(crate) struct Compiles {
    times: Mutex<BTreeMap<&'static str, Histogram>>,
    late: [Counter; 2],
    stalls: [Mutex<Duration>; 2],
    warmup: Mutex<Option<Progress>>,
}

#[derive(Debug, Clone, Copy)]
struct Progress {
    done: u64,
    total: u64,
}

impl Compiles {
    pub(crate) fn record(&self, function: &'static str, elapsed: Duration) {
        let mut times = self.times.lock();
        let histogram = times.entry(function).or_insert_with(|| Histogram::new(COMPILE_SECONDS));
        histogram.observe(elapsed.as_secs_f64());
    }

    pub(crate) fn record_late(&self, phase: Phase, stall: Duration) {
        self.late[phase as usize].inc();
        let mut total = self.stalls[phase as usize].lock();
        *total = total.saturating_add(stall);
    }

    pub(crate) fn set_warmup_progress(&self, done: usize, total: usize) {
        *self.warmup.lock() = Some(Progress { done: done as u64, total: total as u64 });
    }
}

/// Writes how far warm-up has come and what was compiled after it.
pub(crate) fn write_warmup(page: &mut Page, models: &[Arc<Model>]) -> fmt::Result {
    let phases = || models.iter().flat_map(|model| Phase::ALL.map(|phase| (model, phase)));
    page.family(
        "snugfit_compiles_after_warmup",
        "Shapes compiled after warm-up had ended.",
        phases().map(|(m, phase)| (m.labels(phase), m.compiles.late[phase as usize].clone())),
    )?;
    page.family(
        "snugfit_compile_stall_seconds",
        "Time that steps waited for compiles after warm-up.",
        phases().map(|(m, phase)| {
            let stall = *m.compiles.stalls[phase as usize].lock();
            (m.labels(phase), ConstCounter::new(stall.as_secs_f64()))
        }),
    )?;

    let progress = |value: fn(Progress) -> u64| {
        models.iter().filter_map(move |model| {
            let progress = (*model.compiles.warmup.lock())?;
            Some(([Names::Conventional.model(&model.name)], ConstGauge::new(value(progress))))
        })
    };
    page.family("snugfit_warmup_buckets_done", "Buckets warmed so far.", progress(|p| p.done))?;
    page.family("snugfit_warmup_buckets", "Buckets that warm-up covers.", progress(|p| p.total))
}

/// Writes the compile times.
pub(crate) fn write_times(page: &mut Page, names: Names, models: &[Arc<Model>]) -> fmt::Result {
    page.family(
        &names.family("compile_seconds", "model_compilation_time_seconds"),
        "Time taken by successful compiles.",
        models.iter().flat_map(|model| {
            let times = model.compiles.times.lock().clone();
            times.into_iter().map(move |(function, histogram)| {
                let function = (names.pick("function", "function_name"), function);
                ([names.model(&model.name), function], histogram)
            })
        }),
    )
}
