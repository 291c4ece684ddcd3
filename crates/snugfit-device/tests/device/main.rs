//! Tests of the public interface.

mod checks;
mod host;
mod settings;
mod stress;
