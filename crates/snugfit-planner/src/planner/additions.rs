//! Finds the few buckets most worth adding to a plan that someone already runs.

use snugfit_bucketing::{Histogram, Phase, Plan, Shape};

use super::problem::Currency;
use super::sheet::{Candidates, SheetRules};
use super::{Planner, speculation};
use crate::optimiser::Rules;
use crate::{PlanError, Score};

/// The most additions that can be asked for. Beyond a few, a new plan is the better answer.
const MOST_ADDITIONS: usize = 100;

/// A line to add to a bucket file, and its effect once the additions before it are made.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Addition {
    /// The bucket's phase.
    pub phase: Phase,
    /// The bucket.
    pub bucket: Shape,
    /// The steps that had no bucket and now have one.
    pub rescued_steps: u64,
    /// The traffic's overhead afterwards, in percent. It can rise when steps are rescued, because
    /// missed steps do not count towards it.
    pub overhead_percent: f64,
}

/// What one more bucket would do. A miss stalls for a compile, so rescues come before savings.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd, Default)]
struct Gain {
    rescued: f64,
    micros: f64,
}

/// A step of the traffic as a sheet sees it, and the bucket that it has now.
struct Placed {
    row: u32,
    column: u32,
    count: f64,
    bucket: Option<Shape>,
    /// Its time in that bucket, or its own time if it has none.
    micros: f64,
}

impl Planner<'_> {
    /// Up to `count` buckets to add to `plan`, the most useful first: those that hold missed
    /// steps of the traffic, and then those that save the most time.
    ///
    /// Each is aligned, is not forbidden, and is kept and warmed by vllm-gaudi. Without traffic
    /// there are none.
    ///
    /// # Errors
    ///
    /// If a setting is invalid, the problem is too large, or `count` is above 100.
    pub fn additions(&self, plan: &Plan, count: usize) -> Result<Vec<Addition>, PlanError> {
        self.validate()?;
        let remedy = "make a new plan instead";
        PlanError::check_size("additions asked for", count, MOST_ADDITIONS, remedy)?;
        let Some(traffic) = self.traffic else { return Ok(Vec::new()) };
        let sheets = Candidates::all(self, Currency::Buckets, &self.seen())?;

        let mut plan = plan.clone();
        let mut score = Score::new(&plan, traffic, &self.limits, self.cost);
        let mut additions = Vec::new();
        while additions.len() < count {
            let best = (sheets.iter())
                .filter_map(|sheet| self.best_in(sheet, &plan, traffic))
                .reduce(|best, other| if other.0 > best.0 { other } else { best });
            let Some((_, (phase, bucket))) = best else { break };
            let added = speculation::compiled(&self.limits, phase, bucket);
            plan[phase] = plan[phase].iter().chain(added).collect();

            let after = Score::new(&plan, traffic, &self.limits, self.cost);
            let rescued_steps = score.missed_steps() - after.missed_steps();
            let overhead_percent = after.overhead_percent();
            if rescued_steps == 0 && overhead_percent >= score.overhead_percent() {
                break;
            }
            additions.push(Addition { phase, bucket, rescued_steps, overhead_percent });
            score = after;
        }
        Ok(additions)
    }

    /// The best candidate of one sheet, if any gains.
    fn best_in(
        &self,
        Candidates { rules, rows, columns }: &Candidates<'_>,
        plan: &Plan,
        traffic: &Histogram,
    ) -> Option<(Gain, (Phase, Shape))> {
        let sheet = rules.sheet;
        let mut steps = self.placed(rules, plan, traffic);
        steps.sort_by_key(|step| step.column);
        let mut best = (Gain::default(), None);
        for &row in rows {
            let present: Vec<u32> = (plan.iter())
                .filter_map(|bucket| rules.place(bucket).filter(|place| place.0 == row))
                .map(|(_, column)| column)
                .collect();
            let has_end = present.last().is_some_and(|&last| rules.may_end(row, last));
            let is_closed = present.last().is_some_and(|&last| !rules.may_continue(row, last));

            // A new bucket takes the steps between the one below it and itself, unless an earlier
            // row has them.
            let mut steps = steps.iter().filter(|step| step.row <= row).peekable();
            let (mut taken, mut before, mut below) = (0.0, Gain::default(), 0);
            for &column in columns {
                let (phase, entry) = sheet.bucket(row, column);
                let candidate = speculation::step_for(&self.limits, phase, entry);
                let passed = present.partition_point(|&other| other <= column);
                if std::mem::replace(&mut below, passed) != passed {
                    (taken, before) = (0.0, Gain::default());
                }
                while let Some(step) = steps.next_if(|step| step.column <= column) {
                    if step.bucket.is_none_or(|bucket| bucket > candidate) {
                        taken += step.count;
                        before.micros += step.count * step.micros;
                        before.rescued += if step.bucket.is_none() { step.count } else { 0.0 };
                    }
                }
                let gain =
                    Gain { micros: before.micros - taken * rules.cost(row, column), ..before };
                if gain > best.0
                    && rules.spend(row, column).is_some()
                    && (has_end || rules.may_end(row, column))
                    && (!is_closed || rules.may_continue(row, column))
                {
                    best = (gain, Some((phase, entry)));
                }
            }
        }
        Some((best.0, best.1?))
    }

    fn placed(&self, rules: &SheetRules<'_>, plan: &Plan, traffic: &Histogram) -> Vec<Placed> {
        let place = |(phase, shape, count): (Phase, Shape, u64)| {
            let (row, column) =
                rules.place((phase, speculation::entry_for(&self.limits, phase, shape)))?;
            let bucket = plan.first_fit(phase, shape);
            let block_size = self.limits.block_size_for(phase);
            let micros = self.cost.step_micros(phase, bucket.unwrap_or(shape), block_size);
            Some(Placed { row, column, count: count as f64, bucket, micros })
        };
        let reachable = |&(phase, shape, _): &_| self.limits.is_reachable(phase, shape);
        traffic.iter().filter(reachable).filter_map(place).collect()
    }
}
