//! The memory sampler.

use std::sync::Arc;
use std::time::Duration;

use snugfit_metrics::{DeviceMemory, Options};

use crate::support::{Page, setup, wait_until};

#[test]
fn the_first_sample_is_there_at_once() {
    let (registry, metrics) = setup(Options::default());
    let _sampler = (metrics.memory_sampler())
        .device("0", || Ok(Some(DeviceMemory { used: 5, peak: Some(7), total: Some(96) })))
        .device("1", || Ok(Some(DeviceMemory { used: 6, ..DeviceMemory::default() })))
        .device("silent", || Ok(None))
        .start()
        .unwrap();

    let page = Page::of(&registry);
    assert_eq!(page.values("snugfit_device_memory_bytes"), [5.0, 7.0, 96.0, 6.0]);
    let host = |kind| page.value(&format!("snugfit_host_memory_bytes \"{kind}\""));
    assert!(0.0 < host("used") && host("used") <= host("total"));
    assert!(host("available") < host("total"));
}

#[test]
fn sampling_outlives_errors_and_panics() {
    let (registry, metrics) = setup(Options::default());
    let mut round = 0;
    let probe = move || {
        round += 1;
        match round {
            1 => Err("busy".into()),
            2 => panic!("the driver crashed"),
            _ => Ok(Some(DeviceMemory { used: 42, ..DeviceMemory::default() })),
        }
    };
    let sampler = metrics.memory_sampler().interval(Duration::from_millis(1));
    let _sampler = sampler.device("0", probe).start().unwrap();

    wait_until(|| Page::of(&registry).values("snugfit_device_memory_bytes") == [42.0]);
    assert_eq!(Page::of(&registry).value("snugfit_memory_probe_failures_total"), 2.0);
}

#[test]
fn dropping_the_sampler_frees_its_probes_and_withdraws_its_readings() {
    let (registry, metrics) = setup(Options::default());
    let device = Arc::new(5);
    let held = Arc::clone(&device);
    let probe = move || Ok(Some(DeviceMemory { used: *held, ..DeviceMemory::default() }));
    drop(metrics.memory_sampler().interval(Duration::MAX).device("0", probe).start().unwrap());

    assert_eq!(Arc::strong_count(&device), 1);
    assert!(!Page::of(&registry).0.contains("memory"));
}
