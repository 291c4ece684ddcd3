//! Snugfit's own metrics, which give the steps and the mean real shape of each bucket.

use snugfit_bucketing::{Phase, Shape};

use super::{Labels, Page};
use crate::histogram_file::Kind;
use crate::{Format, Input, ReadError, Server, Skip, Skipped, Traffic};

const STEPS: &str = "snugfit_steps_total";
const BUCKET_STEPS: &str = "snugfit_bucket_steps_total";
const REAL_BATCH: &str = "snugfit_bucket_real_batch_total";
const REAL_QUERY: &str = "snugfit_bucket_real_query_total";
const REAL_BLOCKS: &str = "snugfit_bucket_real_blocks_total";

pub(super) const METRICS: &[&str] = &[STEPS, BUCKET_STEPS, REAL_BATCH, REAL_QUERY, REAL_BLOCKS];

pub(super) fn read(page: &Page, skipped: Skipped) -> Result<Input, ReadError> {
    page.series(BUCKET_STEPS).next().ok_or(ReadError::MissingMetric(BUCKET_STEPS))?;
    let (mut traffic, mut server) = (Traffic { skipped, ..Traffic::default() }, Server::default());
    for (labels, steps) in page.series(BUCKET_STEPS).filter(|&(_, steps)| steps >= 1.0) {
        let Some((phase, bucket)) = bucket(labels) else {
            traffic.skipped.add(Skip::Malformed, 1);
            continue;
        };
        let mean = |name| Some((page.value(name, labels)? / steps).round() as u32);
        let real = || {
            let (batch, query) = (mean(REAL_BATCH)?.max(1), mean(REAL_QUERY)?.max(1));
            Some(Shape::new(batch, query.min(bucket.query), mean(REAL_BLOCKS)?))
        };
        let real = real();
        traffic.padded_only |= real.is_none();
        traffic.unordered.histogram.add(phase, real.unwrap_or(bucket), steps as u64);
        server.used.add(phase, bucket, steps as u64);
    }
    let unlisted = (page.sum(STEPS) as u64).saturating_sub(traffic.steps());
    traffic.skipped.add(Skip::Unlisted, unlisted);
    Ok(Input { server, ..Input::of_steps(Format::SnugfitMetrics, traffic) })
}

/// From labels such as `phase="prompt",bucket="1x512x8"`.
fn bucket(labels: Labels<'_>) -> Option<(Phase, Shape)> {
    let phase = Kind::from_name(labels.get("phase")?.0)?.phase()?;
    let mut text = labels.get("bucket")?;
    let mut axis = || {
        text.eat("x");
        text.number()
    };
    let shape = Shape::new(axis()?, axis()?, axis()?);
    (shape.batch > 0 && shape.query > 0).then_some((phase, shape))
}
