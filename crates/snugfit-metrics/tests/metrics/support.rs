//! Reads values back from a page.

use std::thread;
use std::time::{Duration, Instant};

use snugfit_metrics::{Format, Metrics, Options, Registry};

pub(crate) fn setup(options: Options) -> (Registry, Metrics) {
    let mut registry = Registry::default();
    let metrics = Metrics::register_with(&mut registry, options);
    (registry, metrics)
}

pub(crate) struct Page(pub(crate) String);

impl Page {
    pub(crate) fn of(registry: &Registry) -> Self {
        Self(Format::Text.encode(registry).expect("the page encodes"))
    }

    /// The values of the series that match `selector`: a name, then parts of labels after spaces.
    pub(crate) fn values(&self, selector: &str) -> Vec<f64> {
        let mut parts = selector.split(' ');
        let name = parts.next();
        let samples = self.0.lines().filter_map(|line| line.rsplit_once(' '));
        samples
            .filter(|(series, _)| series.split('{').next() == name)
            .filter(|(series, _)| parts.clone().all(|part| series.contains(part)))
            .map(|(_, value)| value.parse().expect("a sample is a number"))
            .collect()
    }

    /// The value of the one series that matches.
    #[track_caller]
    pub(crate) fn value(&self, selector: &str) -> f64 {
        match self.values(selector)[..] {
            [value] => value,
            ref all => panic!("{} series match `{selector}` in\n{}", all.len(), self.0),
        }
    }
}

#[track_caller]
pub(crate) fn wait_until(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(60), "the condition never held");
        thread::sleep(Duration::from_millis(2));
    }
}
