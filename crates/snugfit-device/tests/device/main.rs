//! Tests of the public interface.

mod host;
