//! Any variables and limits give a plan without holes, or an error.
//!
//! An input has one `NAME=VALUE` on each line. Lower-case names are limits.

#![no_main]

use libfuzzer_sys::fuzz_target;
use snugfit_bucketing::{BucketFile, Environment, lint};

fuzz_target!(|text: &str| {
    let (limits, variables): (Vec<_>, Vec<_>) =
        text.lines().partition(|line| line.starts_with(char::is_lowercase));
    let Ok(stated) = format!("# snugfit limits: {}", limits.join(" ")).parse::<BucketFile>() else {
        return;
    };
    let mut env = match Environment::from_vars(variables.iter().filter_map(|v| v.split_once('='))) {
        Ok(env) => env,
        Err(error) => return assert!(error.to_string().contains('_'), "{error} names no variable"),
    };
    // The fuzzer must not choose a path to open.
    env.settings.file = None;
    if let Ok(Some(ladder)) = env.multimodal_ladder("") {
        assert!(ladder.split(100).map(u64::from).sum::<u64>() >= 100);
    }

    let Ok(limits) = env.limits.or(stated.header().limits).build() else { return };
    let report = lint::check(&env.settings, &limits);
    match env.settings.plan(&limits) {
        Ok(plan) => assert!(!env.settings.enabled || plan.holes(&limits).is_empty()),
        Err(error) => assert!(report.is_err(), "only the engine has a plan: {error}"),
    }
});
