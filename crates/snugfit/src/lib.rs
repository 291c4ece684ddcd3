#![doc = include_str!("../README.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]

#[cfg(feature = "runner")]
mod runner;

#[cfg(feature = "bucketing")]
pub use snugfit_bucketing as bucketing;
#[cfg(feature = "cuda")]
pub use snugfit_cuda as cuda;
#[cfg(feature = "device")]
pub use snugfit_device as device;
#[cfg(feature = "hpu")]
pub use snugfit_hpu as hpu;
#[cfg(feature = "metrics")]
pub use snugfit_metrics as metrics;
#[cfg(feature = "monitor")]
pub use snugfit_monitor as monitor;
#[cfg(feature = "padding")]
pub use snugfit_padding as padding;
#[cfg(feature = "pjrt")]
pub use snugfit_pjrt as pjrt;
#[cfg(feature = "planner")]
pub use snugfit_planner as planner;
#[cfg(feature = "traffic")]
pub use snugfit_traffic as traffic;

#[cfg(feature = "runner")]
pub use crate::runner::{
    BoxError, Bucket, Error, Inputs, Model, Outcome, Runner, WarmUp, stage_padded, upload_padded,
};
