//! The optimiser, which knows nothing of engines, phases or traffic.
//!
//! It sees a [`Table`]: rows and columns of candidate buckets, with the weight of the shapes that
//! round up to each cell. Under first fit a shape goes to the first row, from its own onwards,
//! whose last bucket is high enough. A row may therefore end early and let its rare tall shapes
//! fall through to a later row:
//!
//! ```text
//! column
//!    ▲              ┆     ┆
//!    │ · · · · · · ·┆· · ·■   every tall shape ends up here
//!    │              ┆     │
//!    │ ────────■    ■─────■   ■ a bucket
//!    │         │    │     │
//!    │ ───■────■────■─────┤   short rows follow the traffic closely
//!    └────┴────┴────┴─────┴─▶ row
//! ```
//!
//! Five layers, each built on the one before:
//!
//! - [`envelope`] makes a one-axis dynamic programme linear.
//! - [`layout`] uses it to find the best buckets of one row, exactly, when each bucket is charged
//!   a price and the other rows stand still.
//! - [`moves`] improves all the rows at one price, by disturbing a row and refitting its neighbours.
//! - [`search`] lowers that price, for all tables together, until the budget is nearly spent.
//! - [`exchange`] spends the rest, one bucket at a time.

pub(crate) mod axis;
pub(crate) mod envelope;
mod exchange;
mod layout;
mod moves;
mod search;
mod table;

pub(crate) use self::search::{Search, Uncovered};
pub(crate) use self::table::{Rules, Table};
