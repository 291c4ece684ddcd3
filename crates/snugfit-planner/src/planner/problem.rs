//! A planner's settings and traffic, checked and turned into the optimiser's tables.

use snugfit_bucketing::{Limits, Phase, Plan, Shape};

use super::sheet::{Candidates, Sheet};
use super::{Planner, speculation};
use crate::demand::{Dice, Workload, nearby, prior};
use crate::optimiser::{Search, Table, Uncovered};
use crate::{CostModel, PlanError};

/// The share of time that unknown traffic spends on prompts.
const PROMPT_SHARE: f64 = 0.4;
/// The most buckets that can be pinned.
const MOST_PINS: usize = 4096;

/// What a budget is counted in. Amounts are whole numbers, so their sums are exact.
#[derive(Debug, Clone, Copy)]
pub(super) enum Currency {
    Buckets,
    Microseconds,
    Bytes,
}

impl Currency {
    pub(super) fn spend(self, cost: &CostModel, bucket: Shape) -> f64 {
        let amount = match self {
            Self::Buckets => 1.0,
            Self::Microseconds => (cost.compile_seconds(bucket) * 1e6).round(),
            Self::Bytes => cost.graph_bytes(bucket).ceil(),
        };
        amount.max(1.0)
    }
}

/// A table for each sheet.
pub(super) struct Problem {
    sheets: Vec<Sheet>,
    tables: Vec<Table>,
}

impl Problem {
    pub(super) fn new(planner: &Planner<'_>, currency: Currency) -> Result<Self, PlanError> {
        planner.validate()?;
        let server = Server { planner, limits: planner.entry_limits() };
        let seen = planner.seen();
        let candidates = Candidates::all(planner, currency, &seen)?;
        let sheets = candidates.iter().map(|sheet| sheet.rules.sheet).collect();
        let cells = candidates.iter().map(Candidates::len).sum();
        let demand = server.demand(&seen, planner.reserve, cells);
        let tables = candidates.into_iter().map(|Candidates { rules, rows, columns }| {
            let shapes = demand.iter().filter_map(|&(step, weight)| {
                rules.place(step).map(|(row, column)| (row, column, weight))
            });
            Table::new(&rules, &rows, columns, shapes)
        });
        Ok(Self { tables: tables.collect::<Result<_, _>>()?, sheets })
    }

    /// The smallest plan that covers everything, from which every search starts.
    pub(super) fn start(&self) -> Result<Search<'_>, PlanError> {
        Search::new(&self.tables).map_err(|Uncovered { table, row, column }| {
            let (phase, shape) = self.sheets[table].bucket(row, column);
            PlanError::Uncovered { phase, shape }
        })
    }

    /// The bucket file that a search has arrived at.
    pub(super) fn entries(&self, search: &Search<'_>) -> Plan {
        search
            .buckets()
            .map(|(table, row, column)| self.sheets[table].bucket(row, column))
            .collect()
    }
}

/// An LLM server's steps, with decode counted in sequences as a bucket file counts it.
struct Server<'a> {
    planner: &'a Planner<'a>,
    limits: Limits,
}

impl Workload for Server<'_> {
    type Step = (Phase, Shape);

    fn cost(&self, step: Self::Step) -> f64 {
        self.planner.step_micros(step)
    }

    fn nearby(&self, (phase, shape): Self::Step, dice: &mut Dice) -> Self::Step {
        match phase {
            Phase::Prompt => (phase, nearby::prompt(&self.limits, shape, dice)),
            Phase::Decode => (phase, nearby::decode(&self.limits, shape, dice)),
        }
    }

    fn imagine(&self, dice: &mut Dice, steps: &mut Vec<(Self::Step, f64)>) {
        if dice.chance(PROMPT_SHARE) {
            prior::prompt(&self.limits, dice, |shape, count| {
                steps.push(((Phase::Prompt, shape), count))
            });
        } else {
            steps.push(((Phase::Decode, prior::decode(&self.limits, dice)), 1.0));
        }
    }
}

impl Planner<'_> {
    pub(super) fn validate(&self) -> Result<(), PlanError> {
        self.limits.validate()?;
        let alignment = self.alignment;
        for (name, step) in [
            ("the query alignment", alignment.query.unwrap_or(1)),
            ("the prompt block alignment", alignment.prompt_blocks),
            ("the decode batch alignment", alignment.decode_batch),
            ("the decode block alignment", alignment.decode_blocks),
        ] {
            PlanError::check_range(name, step, 1, u32::MAX)?;
        }
        PlanError::check_range("the reserve", self.reserve, 0, 1)?;
        PlanError::check_size("pinned buckets", self.pinned.len(), MOST_PINS, "pin fewer")?;
        self.pinned.iter().try_for_each(|&(phase, bucket)| match self.objection(phase, bucket) {
            Some(reason) => Err(PlanError::Pin { phase, bucket, reason }),
            None => Ok(()),
        })
    }

    /// Why a bucket cannot be pinned, if it cannot.
    fn objection(&self, phase: Phase, bucket: Shape) -> Option<String> {
        let limits = self.entry_limits();
        let (sheet, row, column) = Sheet::locate(phase, bucket);
        if sheet.bucket(row, column) != (phase, bucket) || !sheet.keeps(&limits, row, column) {
            return Some(format!(
                "the engine would drop it, change it or never use it with {}; \
                 pin one within these limits",
                self.limits
            ));
        }
        if let Some(forbidden) = speculation::compiled(&self.limits, phase, bucket)
            .find(|&b| self.forbidden.contains(&(phase, b)))
        {
            return Some(format!("{forbidden} is forbidden; pin or forbid it, not both"));
        }
        let (_, lower) = self.pinned.range(..(phase, bucket)).next_back()?;
        let (lower_sheet, lower_row, lower_column) = Sheet::locate(phase, *lower);
        let hidden = (lower_sheet, lower_row) == (sheet, row)
            && !sheet.may_continue(&limits, row, lower_column);
        hidden
            .then(|| format!("warm-up would compile {lower} in its place; pin only one of the two"))
    }
}
