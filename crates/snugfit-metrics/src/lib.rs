#![doc = include_str!("../README.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]

mod compiles;
pub mod easydel;
#[cfg(feature = "endpoint")]
mod endpoint;
mod error;
mod format;
mod memory;
mod metadata;
mod metrics;
mod model;
mod naming;
mod page;
mod requests;
mod steps;

pub use prometheus_client::{self, registry::Registry};

#[cfg(feature = "endpoint")]
pub use endpoint::Endpoint;
pub use error::Error;
pub use format::Format;
pub use memory::{DeviceMemory, MemoryProbe, MemorySampler, MemorySamplerBuilder, ProbeError};
pub use metadata::ModelMetadata;
pub use metrics::{Metrics, Options};
pub use model::ModelMetrics;
pub use naming::Naming;
pub use requests::{
    Operation, PromptTokens, Request, RequestMetrics, Stage, StepTimer, TokenSource,
};
pub use steps::{BucketMetrics, Phase, Step};
