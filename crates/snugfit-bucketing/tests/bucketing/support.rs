//! Short ways to state limits, variables and shapes.

use proptest::test_runner::{Config, RngSeed};
use snugfit_bucketing::{BucketSet, Environment, Limits, Settings, SettingsError, Shape};

/// A small server.
pub(crate) fn small() -> Limits {
    Limits { max_num_seqs: 32, max_model_len: 4096, num_blocks: 1000, ..Limits::default() }
}

/// Reads `NAME=VALUE` pairs between semicolons.
pub(crate) fn environment(vars: &str) -> Result<Environment, SettingsError> {
    Environment::from_vars(vars.split(';').filter_map(|pair| pair.split_once('=')))
}

pub(crate) fn settings(vars: &str) -> Settings {
    environment(vars).expect("valid variables").settings
}

pub(crate) fn set<const N: usize>(buckets: [[u32; 3]; N]) -> BucketSet {
    buckets.map(Shape::from).into()
}

#[track_caller]
pub(crate) fn assert_mentions(message: impl ToString, parts: &[&str]) {
    let message = message.to_string();
    for part in parts {
        assert!(message.contains(part), "{message:?} lacks {part:?}");
    }
}

/// The same cases on every run.
pub(crate) fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}
