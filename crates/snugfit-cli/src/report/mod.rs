//! One self-contained HTML page about a plan. It has no script and loads nothing.

mod curve;
mod heat;
mod scale;

use askama::Template;
use snugfit::bucketing::{Histogram, Plan};
use snugfit::planner::{PaddedShape, Score};

use self::curve::Curve;
use self::heat::HeatMap;
pub(crate) use self::heat::{ENCODER, LANGUAGE_MODEL, View};
use crate::comparison::{Row, percent};
use crate::output;
use crate::prose::counted;

const COSTLIEST_SHOWN: usize = 10;

/// What the page tells.
#[derive(Debug)]
pub(crate) struct Report<'a> {
    pub(crate) plan: &'a Plan,
    pub(crate) views: &'a [View],
    /// Our plan first, then its rivals.
    pub(crate) rows: &'a [Row],
    /// The buckets and overhead in percent of fitted plans, in ascending order.
    pub(crate) curve: &'a [(usize, f64)],
    /// The steps to draw, and how `plan` serves them.
    pub(crate) traffic: &'a Histogram,
    pub(crate) score: &'a Score,
    pub(crate) facts: &'a [(&'a str, String)],
    pub(crate) warnings: &'a [String],
    pub(crate) instructions: &'a str,
    pub(crate) lines: &'a str,
}

#[derive(Template)]
#[template(path = "report.html")]
struct Page<'a> {
    report: &'a Report<'a>,
    headline: String,
    curve: Option<Curve<'a>>,
    maps: Vec<HeatMap>,
    costliest: Vec<Costly>,
}

/// A shape, with its part in all the time that padding adds.
struct Costly {
    padded: PaddedShape,
    share: String,
    /// Its padding in percent of the costliest shape's.
    bar: u32,
}

impl Report<'_> {
    pub(crate) fn html(&self) -> askama::Result<String> {
        let padding = |padded: &PaddedShape| padded.tally.padding_micros;
        let all_padding = self.score.total().padding_micros;
        let costly = |padded: &PaddedShape| Costly {
            padded: *padded,
            share: format!("{:.2}%", 100.0 * padding(padded) / all_padding),
            bar: (100.0 * padding(padded) / padding(&self.score.costliest[0])) as u32,
        };
        let map = |view| HeatMap::new(view, self.plan, self.traffic);
        let page = Page {
            report: self,
            headline: self.headline(),
            curve: Curve::new(self.curve, self.rows),
            maps: self.views.iter().filter_map(map).collect(),
            costliest: self.score.costliest.iter().take(COSTLIEST_SHOWN).map(costly).collect(),
        };
        page.render()
    }

    fn headline(&self) -> String {
        let size = counted(self.plan.len() as u64, "bucket");
        match self.rows.first().and_then(|ours| ours.overhead_percent) {
            Some(overhead) => format!("{size}, with an estimated {} overhead", percent(overhead)),
            None => size,
        }
    }
}
