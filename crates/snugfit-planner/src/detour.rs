//! Finds buckets that make shapes worse by being there.

use snugfit_bucketing::{Limits, Phase, Plan, Shape};

use crate::CostModel;

/// A detour is worth pointing out if the step takes this many times as long.
const NOTABLE_SLOWDOWN: f64 = 1.25;

/// A bucket that first fit prefers to a far cheaper one, because its batch or query is smaller.
///
/// The remedy is to remove the bucket, or to add one with fewer blocks to its row.
///
/// ```
/// use snugfit_bucketing::{Limits, Plan, Shape};
/// use snugfit_planner::{CostModel, Detour};
///
/// let plan = Plan::new([Shape::new(1, 512, 200), Shape::new(1, 640, 8)], []);
/// let detours = Detour::find(&plan, &Limits::default(), &CostModel::default());
/// assert_eq!(detours[0].bucket, Shape::new(1, 512, 200));
/// assert_eq!(detours[0].cheaper, Shape::new(1, 640, 8));
/// ```
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Detour {
    /// The phase of the buckets.
    pub phase: Phase,
    /// The bucket that is in the way.
    pub bucket: Shape,
    /// A reachable shape that runs in it.
    pub shape: Shape,
    /// Where that shape would run if the bucket's row did not take it.
    pub cheaper: Shape,
    /// The estimated time of a step in the bucket, divided by that in the cheaper one.
    pub slowdown: f64,
}

impl Detour {
    /// Each bucket of `plan` that makes some shape take at least a quarter longer, the worst first.
    pub fn find(plan: &Plan, limits: &Limits, cost: &CostModel) -> Vec<Self> {
        let detour = |phase, bucket: Shape, fewest_blocks: u32| {
            // The shape with the fewest blocks has the most to lose. A decode row has one or more.
            let (blocks, past_row) = match phase {
                Phase::Prompt => {
                    (fewest_blocks, Shape { query: bucket.query.checked_add(1)?, ..bucket })
                }
                Phase::Decode => (
                    fewest_blocks.max(bucket.batch),
                    Shape { batch: bucket.batch.checked_add(1)?, ..bucket },
                ),
            };
            let shape = Shape { blocks, ..bucket };
            let cheaper = plan.first_fit(phase, Shape { blocks, ..past_row })?;
            let micros = |shape| cost.step_micros(phase, shape, limits.block_size_for(phase));
            let slowdown = micros(bucket) / micros(cheaper);
            (slowdown >= NOTABLE_SLOWDOWN
                && bucket.holds(shape)
                && limits.is_reachable(phase, shape))
            .then_some(Self { phase, bucket, shape, cheaper, slowdown })
        };

        let mut detours = Vec::new();
        for phase in Phase::ALL {
            for row in plan[phase].rows() {
                let fewest =
                    std::iter::once(0).chain(row.iter().map(|b| b.blocks.saturating_add(1)));
                detours.extend(
                    row.iter().zip(fewest).filter_map(|(&b, fewest)| detour(phase, b, fewest)),
                );
            }
        }
        detours.sort_by(|a, b| b.slowdown.total_cmp(&a.slowdown));
        detours
    }
}
