//! Tests of the public interface.

#![allow(clippy::unwrap_used, reason = "a failed unwrap is a failed test")]

mod cache;
mod dump;
mod guards;
mod log;
mod scopes;
mod stress;
mod warm_up;

/// An error type of the kind that a caller would have.
#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("the compiler said no")]
    Compiler,
    #[error(transparent)]
    Monitor(#[from] snugfit_monitor::Error),
}

type Cache = snugfit_monitor::ShapeCache<u32, u32>;

/// A compiler whose executable for a shape is ten times the shape.
fn compile(shape: &u32) -> Result<u32, Failure> {
    Ok(shape * 10)
}

fn never(shape: &u32) -> Result<u32, Failure> {
    panic!("shape {shape} should not have been compiled")
}

fn fail(_: &u32) -> Result<u32, Failure> {
    Err(Failure::Compiler)
}

/// Panics without printing a message.
fn crash<T>() -> T {
    std::panic::resume_unwind(Box::new("the compiler crashed"))
}

fn panics<T>(body: impl FnOnce() -> T) -> bool {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(body)).is_err()
}
