//! Tests of the `Runner`.

mod steps;
mod support;
mod swap;
