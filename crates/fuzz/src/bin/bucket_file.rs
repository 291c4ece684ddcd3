//! Any bytes are a bucket file or an error, and a file survives writing, linting and completion.

#![no_main]

use libfuzzer_sys::fuzz_target;
use snugfit_bucketing::{BucketFile, Settings, lint};

/// Larger files take the same paths, only slower.
const MOST_BUCKETS: usize = 2000;

fuzz_target!(|bytes: &[u8]| {
    let file = match BucketFile::read(bytes) {
        Ok(file) if file.entries().len() <= MOST_BUCKETS => file,
        Ok(_) => return,
        Err(error) => return assert!(!error.to_string().is_empty()),
    };
    let plan = file.plan();
    let text = plan.to_bucket_file(file.header()).expect("what was read can be written");
    let again: BucketFile = text.parse().expect("what was written can be read");
    assert_eq!((&again.plan(), again.header()), (&plan, file.header()));

    let limits = file.header().limits.build().unwrap_or_default();
    let report = lint::check_file(&file, &Settings::default(), &limits).expect("valid limits");
    for finding in &report.findings {
        assert_eq!(finding.to_string().lines().count(), 1);
    }
    for hole in plan.holes(&limits) {
        assert!(limits.is_reachable(hole.phase, hole.example) && hole.fix.holds(hole.example));
        assert_eq!(plan.first_fit(hole.phase, hole.example), None);
    }
    assert_eq!(plan.complete(&limits).holes(&limits), []);
});
