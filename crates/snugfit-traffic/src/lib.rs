#![doc = include_str!("../README.md")]

mod counts;
mod error;
mod histogram_file;
mod lines;
mod objects;
mod read;
mod scanner;
mod server;
mod simulator;
mod skipped;
mod trace;
mod traffic;
mod workload;

pub use counts::{Counts, Sizes};
pub use error::{Column, Fault, MAX_ENTRIES, MAX_RECORD_BYTES, ReadError};
pub use histogram_file::histogram_csv;
pub use read::{DateOrder, DecimalMark, Format, Input, ReadOptions, TimeUnit, read, read_timings};
pub use server::{Event, EventParser, Server};
pub use simulator::{Pace, Sequence, SimulationError, Simulator, Step, Summary};
pub use skipped::{Skip, Skipped};
/// The shapes, limits and histograms that this crate's functions take and return.
pub use snugfit_bucketing as bucketing;
pub use trace::{Request, SpoolError, Trace, TraceBuilder};
pub use traffic::Traffic;
pub use workload::Workload;
