//! The chart of overhead against bucket count.

use super::scale::{Axes, Scale};
use crate::comparison::Row;

/// Below this, overhead is drawn at the foot of the logarithmic axis.
const LEAST_PERCENT: f64 = 0.01;

/// What fitted plans of each size reach, with the compared plans as points.
#[derive(Debug)]
pub(super) struct Curve<'a> {
    pub(super) axes: Axes,
    /// The `points` attribute of the line.
    pub(super) line: String,
    pub(super) markers: Vec<Marker<'a>>,
}

#[derive(Debug)]
pub(super) struct Marker<'a> {
    pub(super) x: f64,
    pub(super) y: f64,
    pub(super) row: &'a Row,
    /// Whether the label goes under the point, because a neighbour's is above.
    pub(super) label_below: bool,
}

impl<'a> Curve<'a> {
    /// `fitted` pairs a number of buckets with an overhead in percent, in ascending order.
    pub(super) fn new(fitted: &[(usize, f64)], rows: &'a [Row]) -> Option<Self> {
        let points = || rows.iter().filter_map(|row| Some((row, row.overhead_percent?)));
        let all = || fitted.iter().copied().chain(points().map(|(row, y)| (row.buckets, y)));
        let x = around(all().map(|(buckets, _)| buckets.max(1) as f64))?;
        let y = around(all().map(|(_, overhead)| overhead.max(LEAST_PERCENT)))?;
        let place =
            |buckets: usize, overhead| (x.position(buckets as f64), 100.0 - y.position(overhead));

        let mut markers: Vec<Marker<'_>> = Vec::new();
        for (row, overhead) in points() {
            let (x, y) = place(row.buckets, overhead);
            let crowded = |other: &Marker<'_>| {
                !other.label_below && (other.x - x).abs() < 18.0 && (other.y - y).abs() < 9.0
            };
            let label_below = markers.is_empty() || markers.iter().any(crowded);
            markers.push(Marker { x, y, row, label_below });
        }
        let line = fitted.iter().map(|&(buckets, overhead)| place(buckets, overhead));
        Some(Self {
            axes: Axes {
                x_title: "Buckets",
                y_title: "Overhead",
                x_ticks: x.decimal_ticks(|buckets| buckets.to_string()),
                y_ticks: y
                    .decimal_ticks(|percent| format!("{}%", (percent * 100.0).round() / 100.0)),
            },
            line: line.map(|(x, y)| format!("{x:.2},{y:.2} ")).collect(),
            markers,
        })
    }
}

/// A logarithmic axis with a margin around the values.
fn around(values: impl Iterator<Item = f64>) -> Option<Scale> {
    let (low, high) = values.map(|v| (v, v)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))?;
    let margin = (high / low).powf(0.08).max(1.2);
    Some(Scale::logarithmic(low / margin, high * margin))
}
