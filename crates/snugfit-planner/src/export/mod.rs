//! Plans in the form that each engine takes, judged under that engine's own fit rule.
//!
//! ```
//! use snugfit_bucketing::Limits;
//! use snugfit_planner::export::{Axis, Engine, Exporter, AxisCounts, Verdict};
//! use snugfit_planner::CostModel;
//!
//! let limits = Limits { max_num_batched_tokens: 1024, ..Limits::default() };
//! let day = |steps: [(u32, u64); 2]| AxisCounts::default().with(Axis::StepTokens, steps);
//! let (monday, tuesday) = (day([(40, 900), (600, 100)]), day([(44, 800), (590, 90)]));
//!
//! let export = Exporter::new(Engine::Tpu, &limits, &CostModel::default())
//!     .traffic(&monday)
//!     .trial(&monday, &tuesday)
//!     .export(None)?;
//! assert_eq!(export.lists[0].verdict, Verdict::LessPadding);
//! assert!(export.settings.contains("compilation_sizes"));
//! # Ok::<(), snugfit_planner::PlanError>(())
//! ```

mod axis;
mod encoder;
mod engine;
mod exporter;
mod gaudi;
mod rule;
mod spend;

pub use self::axis::{Axis, AxisCounts};
pub use self::encoder::Encoder;
pub use self::engine::Engine;
pub use self::exporter::{Export, Exporter, List, Trial, Verdict};
pub use self::gaudi::{gaudi_file, gaudi_flags, gaudi_variables};
pub use self::rule::{LadderScore, Rule};
