//! What an engine implements, and what it is handed.

use std::fmt;

use crate::bucketing::{Phase, Shape};
use crate::device::{ArraySpec, Backend, Buffer};
use crate::padding::{Step, StepInputs};

/// Any error of a [`Model`]. It comes back as the source of an [`Error`](crate::Error).
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// A forward pass that is compiled once for each bucket, on a device of back end `B`.
///
/// A warm-up may call `compile` from several threads, and while another thread executes.
pub trait Model<B: Backend>: Sync {
    /// What `compile` makes: a loaded program, a captured graph, a closure.
    type Executable: Send + Sync;
    /// The result of a step.
    type Output;

    /// Compiles for `inputs.bucket`.
    ///
    /// The buffers are the very ones that every step of this bucket will use, so a graph may
    /// capture them. They hold no step yet: take the dimensions from `inputs.specs`.
    ///
    /// # Errors
    ///
    /// The model's own. Nothing is cached, so the bucket can be tried again.
    fn compile(&self, inputs: Inputs<'_, B>) -> Result<Self::Executable, BoxError>;

    /// Runs a step, whose uploads are queued on the device.
    ///
    /// # Errors
    ///
    /// The model's own.
    fn execute(
        &self,
        executable: &Self::Executable,
        inputs: Inputs<'_, B>,
    ) -> Result<Self::Output, BoxError>;

    /// Runs a step at its real shape. Only the eager miss policies call this.
    ///
    /// # Errors
    ///
    /// Always, unless the model provides it.
    fn execute_eagerly(&self, _inputs: Inputs<'_, B>) -> Result<Self::Output, BoxError> {
        Err("the model has no `execute_eagerly`; provide it or choose another miss policy".into())
    }
}

/// A step's arrays on the device. All hold `i32`.
#[derive(Debug)]
#[non_exhaustive]
pub struct Inputs<'a, B: Backend> {
    /// The shape that the step is padded to.
    pub bucket: Bucket,
    /// Each array's dimensions in that bucket.
    pub specs: &'a StepInputs<ArraySpec>,
    /// The arrays.
    pub buffers: &'a StepInputs<Buffer<B>>,
    /// The batch itself, from which a model that needs a mask can write one. Empty in `compile`.
    pub step: Step<'a>,
}

/// A shape to compile for, with its phase.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Bucket {
    /// Prompt or decode.
    pub phase: Phase,
    /// The padded shape.
    pub shape: Shape,
}

impl fmt::Display for Bucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.phase, self.shape)
    }
}

// The cache names its keys by `Debug` in logs and errors, which operators read.
impl fmt::Debug for Bucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
