//! Why a warm-up or a step failed.

use super::{BoxError, Bucket};
use crate::bucketing::{LimitsError, MissError};
use crate::{device, monitor, padding};

/// A failure of the [`Runner`](crate::Runner), which stays usable after any of them.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The limits are not valid.
    #[error(transparent)]
    Limits(#[from] LimitsError),
    /// No bucket holds the step, and the miss policy is to fail.
    #[error(transparent)]
    Miss(#[from] MissError),
    /// The batch cannot be padded.
    #[error(transparent)]
    Padding(#[from] padding::Error),
    /// The device refused or failed.
    #[error(transparent)]
    Device(#[from] device::Error),
    /// The cache refused to compile.
    #[error(transparent)]
    Cache(#[from] monitor::Error),
    /// The model could not compile a bucket.
    #[error("cannot compile {bucket}")]
    Compile {
        /// The bucket.
        bucket: Bucket,
        /// The model's error.
        source: BoxError,
    },
    /// The model could not run a step.
    #[error("cannot run {bucket}")]
    Execute {
        /// The bucket, or the real shape of an eager step.
        bucket: Bucket,
        /// The model's error.
        source: BoxError,
    },
}
