//! Steps, counted where they ran.
//!
//! Each bucket has one tally behind one lock, so a step costs one uncontended lock and a scrape
//! never sees half of it. The totals of a phase are added up when scraped.

mod host_time;
mod series;
mod step;
mod tally;

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;

pub(crate) use series::write;
pub use step::{Phase, Step};
use tally::Tally;

/// Dropped buckets keep their series until a model has had this many buckets.
const FIRST_SWEEP: usize = 2048;

/// Where the steps of one bucket are recorded; see [`ModelMetrics::bucket`](crate::ModelMetrics::bucket).
#[derive(Debug, Clone)]
pub struct BucketMetrics(Arc<Bucket>);

#[derive(Debug)]
struct Bucket {
    padded: Step,
    label: Arc<str>,
    tally: Mutex<Tally>,
}

impl BucketMetrics {
    /// Records a step that was padded up to this bucket. Does not allocate.
    #[inline]
    pub fn record(&self, step: Step) {
        self.0.tally.lock().record(&step, &self.0.padded);
    }

    /// Counts a step whose real size is unknown, as in a log that shows only padded shapes.
    ///
    /// It adds to neither the real nor the padded totals, so their ratio stays true.
    pub fn record_unmeasured(&self) {
        self.0.tally.lock().record_unmeasured();
    }
}

/// A model's steps.
#[derive(Debug, Default)]
pub(crate) struct Steps {
    table: Mutex<Table>,
    eager: [Mutex<Tally>; 2],
    misses: [Counter; 2],
}

#[derive(Debug, Default)]
struct Table {
    buckets: BTreeMap<(Phase, [u32; 3]), Arc<Bucket>>,
    /// The steps of the buckets that were swept out, which the totals must not lose.
    swept: [Tally; 2],
    len_after_sweep: usize,
}

impl Steps {
    pub(crate) fn bucket(&self, phase: Phase, shape: [u32; 3]) -> BucketMetrics {
        let mut table = self.table.lock();
        if let Some(bucket) = table.buckets.get(&(phase, shape)) {
            return BucketMetrics(Arc::clone(bucket));
        }
        if table.buckets.len() >= FIRST_SWEEP.max(2 * table.len_after_sweep) {
            table.sweep();
        }
        let [batch, query, blocks] = shape;
        let bucket = Arc::new(Bucket {
            padded: Step::new(phase, shape),
            label: format!("{batch}x{query}x{blocks}").into(),
            tally: Mutex::default(),
        });
        table.buckets.insert((phase, shape), Arc::clone(&bucket));
        BucketMetrics(bucket)
    }

    pub(crate) fn record_eager(&self, step: Step) {
        self.eager[step.phase as usize].lock().record(&step, &step);
    }

    pub(crate) fn record_miss(&self, phase: Phase) {
        self.misses[phase as usize].inc();
    }
}

impl Table {
    /// Forgets the buckets that nobody holds a handle to, so that plan swaps leave memory flat.
    fn sweep(&mut self) {
        self.buckets.retain(|_, bucket| {
            let Some(dropped) = Arc::get_mut(bucket) else { return true };
            self.swept[dropped.padded.phase as usize] += dropped.tally.get_mut();
            false
        });
        self.len_after_sweep = self.buckets.len();
    }
}
