//! Heat maps of traffic, with the buckets drawn on top.

use std::collections::BTreeMap;
use std::fmt::Write;

use snugfit::bucketing::{Histogram, Phase, Plan, Shape};

use super::scale::{Axes, Scale};

/// Cells along each side of a map.
pub(super) const CELLS: f64 = 64.0;
/// Shades of heat. The style sheet has a colour for each.
const SHADES: usize = 6;

/// A plane through the shapes, with first fit's leading axis across.
#[derive(Debug)]
pub(crate) struct View {
    title: &'static str,
    phase: Phase,
    axes: [&'static str; 2],
    project: fn(Shape) -> Option<[u32; 2]>,
}

/// The planes of a language model's plan.
pub(crate) const LANGUAGE_MODEL: [View; 3] = [
    View {
        title: "Prompt",
        phase: Phase::Prompt,
        axes: ["Query tokens", "Context blocks"],
        project: |shape| (shape.batch == 1).then_some([shape.query, shape.blocks]),
    },
    View {
        title: "Decode",
        phase: Phase::Decode,
        axes: ["Batch", "Blocks"],
        project: |shape| Some([shape.batch, shape.blocks]),
    },
    View {
        title: "Prompts that share a step",
        phase: Phase::Prompt,
        axes: ["Batch", "Query tokens"],
        project: |shape| (shape.batch > 1).then_some([shape.batch, shape.query]),
    },
];

/// The plane of an encoder's grid.
pub(crate) const ENCODER: [View; 1] = [View {
    title: "Batches",
    phase: Phase::Prompt,
    axes: ["Batch", "Length"],
    project: |shape| Some([shape.batch, shape.query]),
}];

#[derive(Debug)]
pub(super) struct HeatMap {
    pub(super) title: &'static str,
    pub(super) axes: Axes,
    pub(super) steps: u64,
    /// The steps in the hottest cell.
    pub(super) peak: u64,
    /// The cells of each shade, palest first, as path data.
    pub(super) shades: [String; SHADES],
    /// The edges of the area that each bucket serves, as path data.
    pub(super) edges: String,
    pub(super) dots: Vec<Dot>,
}

#[derive(Debug)]
pub(super) struct Dot {
    pub(super) x: f64,
    pub(super) y: f64,
    pub(super) bucket: Shape,
    pub(super) steps: u64,
}

impl HeatMap {
    /// Gives nothing if the plan has no bucket in this plane.
    pub(super) fn new(view: &View, plan: &Plan, traffic: &Histogram) -> Option<Self> {
        let set = &plan[view.phase];
        let buckets = || set.iter().filter_map(|bucket| Some((bucket, (view.project)(bucket)?)));
        let top = |axis: usize| buckets().map(|(_, point)| point[axis]).max();
        let (x, y) = (Scale::square_root(top(0)?), Scale::square_root(top(1)?));

        let mut served = BTreeMap::<Shape, u64>::new();
        let mut cells = BTreeMap::<[u32; 2], u64>::new();
        let mut steps = 0_u64;
        for (_, shape, count) in traffic.iter_unsorted().filter(|entry| entry.0 == view.phase) {
            let Some([across, up]) = (view.project)(shape) else { continue };
            let add = |total: &mut u64| *total = total.saturating_add(count);
            add(&mut steps);
            if let Some(bucket) = set.first_fit(shape) {
                add(served.entry(bucket).or_default());
            }
            for column in span(x, across) {
                span(y, up).for_each(|line| add(cells.entry([column, line]).or_default()));
            }
        }
        let peak = cells.values().copied().max().unwrap_or(0);
        let mut shades = [const { String::new() }; SHADES];
        for ([column, line], count) in cells {
            let shade = (count as f64).ln() / (peak as f64 + 1.0).ln() * SHADES as f64;
            let _ = write!(shades[(shade as usize).min(SHADES - 1)], "M{column} {line}h1v1h-1z");
        }

        let (mut edges, mut dots) = (String::new(), Vec::new());
        let (mut left, mut right) = (0.0, 0.0);
        let mut bottom = 100.0;
        for (bucket, [across, up]) in buckets() {
            let (x, y) = (x.position(across), 100.0 - y.position(up));
            if x != right {
                (left, right, bottom) = (right, x, 100.0);
            }
            let _ = write!(edges, "M{left} {y:.2}H{x}V{bottom:.2}");
            bottom = y;
            dots.push(Dot { x, y, bucket, steps: served.get(&bucket).copied().unwrap_or(0) });
        }
        let [x_title, y_title] = view.axes;
        let axes = Axes { x_title, y_title, x_ticks: x.binary_ticks(), y_ticks: y.binary_ticks() };
        Some(Self { title: view.title, axes, steps, peak, shades, edges, dots })
    }
}

/// The cells between `value` − 1 and `value`: several for a small value, and always at least one.
fn span(scale: Scale, value: u32) -> std::ops::Range<u32> {
    let edge = |value: u32| (scale.position(value) / 100.0 * CELLS).round() as u32;
    let end = edge(value).max(1);
    edge(value.saturating_sub(1)).min(end - 1)..end
}
