//! Turns the tallies into series: totals for each phase, and a bounded number of buckets.

use std::cmp::Reverse;
use std::fmt;
use std::sync::Arc;

use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;

use super::Phase;
use super::tally::Tally;
use crate::model::Model;
use crate::page::Page;

/// One model's steps as a scrape found them.
struct Snapshot<'a> {
    model: &'a Model,
    phases: [Totals; 2],
    rows: Vec<Row>,
}

struct Totals {
    tally: Tally,
    eager_steps: u64,
    misses: u64,
    buckets: u64,
}

/// A bucket that may get series of its own.
struct Row {
    key: (Phase, [u32; 3]),
    label: Arc<str>,
    in_use: bool,
    steps: u64,
    real_shape: Option<[u64; 3]>,
}

impl<'a> Snapshot<'a> {
    fn take(model: &'a Model, max_rows: usize) -> Self {
        let steps = &model.steps;
        let mut phases = [0, 1].map(|phase| {
            let tally = steps.eager[phase].lock().clone();
            Totals {
                eager_steps: tally.steps,
                tally,
                misses: steps.misses[phase].get(),
                buckets: 0,
            }
        });

        let table = steps.table.lock();
        for (totals, swept) in phases.iter_mut().zip(&table.swept) {
            totals.tally += swept;
        }
        let mut rows = Vec::with_capacity(table.buckets.len());
        for (&key, bucket) in &table.buckets {
            let in_use = Arc::strong_count(bucket) > 1;
            let totals = &mut phases[key.0 as usize];
            totals.buckets += u64::from(in_use);
            let tally = bucket.tally.lock();
            totals.tally += &tally;
            // A row of zeros means "planned and never used", and this one is no longer planned.
            if !in_use && tally.steps == 0 {
                continue;
            }
            // Readers divide these sums by the steps, so they must cover every step.
            let real_shape = (tally.steps > 0 && tally.unmeasured == 0).then_some(tally.real_shape);
            let label = Arc::clone(&bucket.label);
            rows.push(Row { key, label, in_use, steps: tally.steps, real_shape });
        }
        drop(table);

        if rows.len() > max_rows {
            rows.select_nth_unstable_by_key(max_rows, |row| {
                (Reverse((row.in_use, row.steps)), row.key)
            });
            rows.truncate(max_rows);
            rows.sort_unstable_by_key(|row| row.key);
        }
        Self { model, phases, rows }
    }
}

pub(crate) fn write(page: &mut Page, models: &[Arc<Model>], max_buckets: usize) -> fmt::Result {
    let snapshots: Vec<_> = models.iter().map(|model| Snapshot::take(model, max_buckets)).collect();
    write_totals(page, &snapshots)?;
    write_buckets(page, &snapshots)
}

fn write_totals(page: &mut Page, snapshots: &[Snapshot]) -> fmt::Result {
    let phases = || {
        snapshots.iter().flat_map(|snapshot| {
            Phase::ALL.map(|phase| snapshot.model.labels(phase)).into_iter().zip(&snapshot.phases)
        })
    };
    let mut counter = |name, help, value: fn(&Totals) -> u64| {
        page.family(name, help, phases().map(|(labels, t)| (labels, ConstCounter::new(value(t)))))
    };
    counter("snugfit_steps", "Forward passes.", |t| t.tally.steps)?;
    counter("snugfit_eager_steps", "Steps that ran in no bucket.", |t| t.eager_steps)?;
    counter("snugfit_misses", "Steps that no planned bucket held.", |t| t.misses)?;
    counter("snugfit_real_tokens", "New tokens before padding.", |t| t.tally.real_tokens)?;
    counter("snugfit_padded_tokens", "New tokens with padding.", |t| t.tally.padded_tokens)?;
    counter("snugfit_real_blocks", "Cache blocks before padding.", |t| t.tally.real_blocks)?;
    counter("snugfit_padded_blocks", "Cache blocks with padding.", |t| t.tally.padded_blocks)?;
    page.family(
        "snugfit_buckets",
        "Buckets in use.",
        phases().map(|(labels, totals)| (labels, ConstGauge::new(totals.buckets))),
    )?;
    page.family(
        "snugfit_step_host_seconds",
        "Time that the host spent on a step.",
        phases().map(|(labels, totals)| (labels, totals.tally.host_time.clone())),
    )
}

fn write_buckets(page: &mut Page, snapshots: &[Snapshot]) -> fmt::Result {
    let mut counter = |name, help, value: fn(&Row) -> Option<u64>| {
        let series = snapshots.iter().flat_map(|snapshot| {
            snapshot.rows.iter().filter_map(move |row| {
                let [model, phase] = snapshot.model.labels(row.key.0);
                Some(([model, phase, ("bucket", &row.label)], ConstCounter::new(value(row)?)))
            })
        });
        page.family(name, help, series)
    };
    counter("snugfit_bucket_steps", "Steps run in a bucket.", |row| Some(row.steps))?;
    counter("snugfit_bucket_real_batch", "Sum of the real batch of its steps.", |row| {
        Some(row.real_shape?[0])
    })?;
    counter("snugfit_bucket_real_query", "Sum of the real query of its steps.", |row| {
        Some(row.real_shape?[1])
    })?;
    counter("snugfit_bucket_real_blocks", "Sum of the real blocks of its steps.", |row| {
        Some(row.real_shape?[2])
    })
}
