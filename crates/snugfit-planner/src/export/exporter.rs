//! Fits an engine's lists, and decides for each whether it beats the engine's own.

use std::collections::BTreeMap;

use snugfit_bucketing::{Ladder, Limits, Shape};

use super::rule::Fit;
use super::spend::{self, Candidate};
use super::{Axis, AxisCounts, Engine, LadderScore, Rule};
use crate::{Budget, CostModel, LadderPlanner, PlanError};

/// A fitted list must cut padding by this factor to be worth a flag; less is within the noise.
const LEAST_GAIN: f64 = 1.1;

/// Fits every list of one engine. Sizes are chosen for the least padding along their axis.
#[derive(Debug, Clone)]
#[must_use]
pub struct Exporter<'a> {
    engine: Engine,
    limits: Limits,
    cost: &'a CostModel,
    rules: Vec<Rule>,
    traffic: Option<&'a AxisCounts>,
    trial: Option<(&'a AxisCounts, &'a AxisCounts)>,
    reserve: Option<f64>,
    pinned: Vec<(Axis, u32)>,
    forbidden: Vec<(Axis, u32)>,
}

/// An engine's lists, and the settings that select them.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Export {
    /// The lists, with tokens before requests.
    pub lists: Vec<List>,
    /// What [`Engine::settings`] gives for the recommended lists.
    pub settings: String,
}

/// One fitted list, and whether to use it.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct List {
    /// The engine's rule and default for it.
    pub rule: Rule,
    /// The sizes fitted to all of the traffic.
    pub fitted: Ladder,
    /// The scores on steps kept out of a fit of the same length, if there were any.
    pub trial: Option<Trial>,
    /// Which list to use, and why.
    pub verdict: Verdict,
}

/// A fitted list beside the engine's default, on steps that the fit did not see.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Trial {
    /// The fitted list's score.
    pub fitted: LadderScore,
    /// The default list's score.
    pub default: LadderScore,
}

/// Which list to use, and why.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// The fitted list, which padded less.
    LessPadding,
    /// The fitted list. It did not pad less, but it holds steps that the default does not.
    Coverage,
    /// The fitted list, because the default breaks the budget, a pin or another request.
    Constraints,
    /// The fitted list, although there were no steps to try it on.
    Untried,
    /// The engine's default: fitting showed no gain.
    KeepDefault,
}

impl List {
    /// The sizes to use. A default that is kept gets the top size if it lacks it.
    pub fn recommended(&self) -> Ladder {
        let Rule { default, top, .. } = &self.rule;
        let completed = default.sizes().iter().filter(|&size| size < top).chain([top]);
        match (self.verdict, Ladder::new(completed.copied())) {
            (Verdict::KeepDefault, Ok(completed)) => completed,
            _ => self.fitted.clone(),
        }
    }
}

impl<'a> Exporter<'a> {
    /// An exporter that knows only the limits. `cost` prices warm-up and memory budgets.
    pub fn new(engine: Engine, limits: &Limits, cost: &'a CostModel) -> Self {
        Self {
            engine,
            limits: *limits,
            cost,
            rules: engine.rules(limits),
            traffic: None,
            trial: None,
            reserve: None,
            pinned: Vec::new(),
            forbidden: Vec::new(),
        }
    }

    /// Fits the lists to these steps.
    pub fn traffic(self, traffic: &'a AxisCounts) -> Self {
        Self { traffic: Some(traffic), ..self }
    }

    /// Judges each list by fitting one as long to `fit` and scoring it on `held_out`.
    pub fn trial(self, fit: &'a AxisCounts, held_out: &'a AxisCounts) -> Self {
        Self { trial: Some((fit, held_out)), ..self }
    }

    /// Makes the sizes of one list multiples of `step`.
    pub fn alignment(mut self, axis: Axis, step: u32) -> Self {
        self.rules
            .iter_mut()
            .filter(|rule| rule.axis == axis)
            .for_each(|rule| rule.alignment = step);
        self
    }

    /// Ends one list at `top`, if that is below its limit. Larger steps run without a graph.
    pub fn top(mut self, axis: Axis, top: u32) -> Self {
        let rules = self.rules.iter_mut().filter(|rule| rule.axis == axis);
        rules.for_each(|rule| rule.top = rule.top.min(top));
        self
    }

    /// See [`LadderPlanner::reserve`].
    pub fn reserve(self, reserve: f64) -> Self {
        Self { reserve: Some(reserve), ..self }
    }

    /// Puts this size in one list.
    pub fn pin(mut self, axis: Axis, size: u32) -> Self {
        self.pinned.push((axis, size));
        self
    }

    /// Keeps this size out of one list, unless it is the top.
    pub fn forbid(mut self, axis: Axis, size: u32) -> Self {
        self.forbidden.push((axis, size));
        self
    }

    /// Fits the lists. With no budget, each is as long as the engine's default. A budget is shared
    /// between the lists in proportion to those lengths, and its overhead is the worst padding.
    ///
    /// # Errors
    ///
    /// If the limits are invalid, the budget is too small, or a pin or setting is out of range.
    pub fn export(&self, budget: Option<Budget>) -> Result<Export, PlanError> {
        self.limits.validate()?;
        let lengths: Vec<usize> = match budget {
            None => {
                (self.rules.iter()).map(|r| r.default.sizes().len().max(self.least(r))).collect()
            }
            Some(budget) => {
                let least = self.rules.iter().map(|rule| self.least(rule)).sum();
                spend::within(budget, least, self.cost, |total| self.candidate(total - least))?
            }
        };
        let lists = self.rules.iter().zip(lengths).map(|(rule, length)| self.list(rule, length));
        let lists = lists.collect::<Result<Vec<_>, _>>()?;
        let changed: BTreeMap<_, _> = (lists.iter())
            .filter(|list| {
                list.verdict != Verdict::KeepDefault || list.rule.default.top() != list.rule.top
            })
            .map(|list| (list.rule.axis, list.recommended()))
            .collect();
        Ok(Export { settings: self.engine.settings(&self.limits, &changed), lists })
    }

    /// The length of each list when `spare` sizes are shared out beyond the fewest possible.
    fn candidate(&self, mut spare: usize) -> Result<Candidate<Vec<usize>>, PlanError> {
        let mut weights: usize = self.rules.iter().map(|rule| rule.default.sizes().len()).sum();
        let mut candidate =
            Candidate { plan: Vec::new(), buckets: Vec::new(), overhead_percent: None };
        for rule in &self.rules {
            let weight = rule.default.sizes().len();
            let share =
                if weight == weights { spare } else { spare.saturating_mul(weight) / weights };
            (spare, weights) = (spare - share, weights - weight);
            let length = self.least(rule) + share;
            let ladder = self.fit(rule, self.traffic, length)?;
            let sizes = ladder.sizes().iter().copied().chain(extra(rule));
            candidate.buckets.extend(sizes.map(|size| Shape::new(1, size, 0)));
            candidate.plan.push(length);
            if let Some(score) = self.traffic.and_then(|traffic| rule.score(&ladder, traffic)) {
                let worst = candidate.overhead_percent.get_or_insert(0.0);
                *worst = score.padding_percent.max(*worst);
            }
        }
        Ok(candidate)
    }

    fn list(&self, rule: &Rule, length: usize) -> Result<List, PlanError> {
        let mut trial = None;
        if let Some((fit, held_out)) = self.trial {
            let fitted = rule.score(&self.fit(rule, Some(fit), length)?, held_out);
            let scores = fitted.zip(rule.score(&rule.default, held_out));
            trial = scores.map(|(fitted, default)| Trial { fitted, default });
        }
        let verdict = match trial {
            Some(Trial { fitted, default })
                if fitted.padding_percent * LEAST_GAIN < default.padding_percent =>
            {
                Verdict::LessPadding
            }
            _ if !self.allows_default(rule, length) => Verdict::Constraints,
            None => Verdict::Untried,
            // Adding the top to a default that ends far below it would pad steps many times over.
            Some(Trial { fitted, default })
                if fitted.missed_percent < default.missed_percent
                    || rule.default.top() < rule.top / 2 =>
            {
                Verdict::Coverage
            }
            Some(_) => Verdict::KeepDefault,
        };
        Ok(List {
            rule: rule.clone(),
            fitted: self.fit(rule, self.traffic, length)?,
            trial,
            verdict,
        })
    }

    fn allows_default(&self, rule: &Rule, length: usize) -> bool {
        let sizes = rule.default.sizes();
        sizes.len() <= length
            && sizes.iter().all(|&size| size >= rule.top || size.is_multiple_of(rule.alignment))
            && along(&self.pinned, rule).all(|size| sizes.contains(&size))
            && along(&self.forbidden, rule).all(|size| !sizes.contains(&size))
    }

    fn fit(
        &self,
        rule: &Rule,
        traffic: Option<&AxisCounts>,
        length: usize,
    ) -> Result<Ladder, PlanError> {
        let mut planner = LadderPlanner::new(rule.top)
            .alignment(rule.alignment)
            .pin(along(&self.pinned, rule))
            .forbid(along(&self.forbidden, rule));
        if let Some(reserve) = self.reserve {
            planner = planner.reserve(reserve);
        }
        let steps = traffic.into_iter().flat_map(|traffic| traffic.along(rule.axis));
        planner = match rule.fit {
            Fit::Strict { margin } => {
                let drafted =
                    |(step, count): (u32, _)| (step.saturating_add(margin).min(rule.top), count);
                planner.strict().traffic(steps.map(drafted))
            }
            Fit::RoundUp | Fit::AtMostDouble => planner.traffic(steps),
        };
        planner.plan(length - extra(rule).iter().len())
    }

    /// The fewest graphs that a list can have.
    fn least(&self, rule: &Rule) -> usize {
        let mut sizes: Vec<_> =
            along(&self.pinned, rule).chain([rule.top]).chain(extra(rule)).collect();
        sizes.sort_unstable();
        sizes.dedup();
        sizes.len()
    }
}

/// A graph above the top that the engine compiles anyway. It counts towards the budget.
fn extra(rule: &Rule) -> Option<u32> {
    rule.imposed.filter(|&size| size != rule.top)
}

fn along(sizes: &[(Axis, u32)], rule: &Rule) -> impl Iterator<Item = u32> {
    sizes.iter().filter(|(axis, _)| *axis == rule.axis).map(|&(_, size)| size)
}
