//! A page that has every family on it, against `promtool` and against the manual.

use std::collections::BTreeSet;
use std::fs;
use std::time::Duration;

use snugfit::metrics::{
    DeviceMemory, Format, Metrics, ModelMetadata, Naming, Options, Phase, Registry, Step,
};

use super::{docs, installed, promtool};
use crate::support::run;

fn full_page(naming: Naming) -> String {
    let mut registry = Registry::default();
    let metrics = Metrics::register_with(&mut registry, Options::default().naming(naming));
    for name in ["llama-3.1", "7b/é \"chat\"\\\n"] {
        let model = metrics.model(name);
        let step = Step::new(Phase::Decode, [5, 1, 100]).host_time(Duration::from_micros(9));
        model.bucket(Phase::Decode, [8, 1, 128]).record(step);
        model.record_compile("decode", Duration::from_secs(3));
        model.set_warmup_progress(1, 2);
        model.requests().enqueue().succeed();
        let (dtype, platform) = ("bfloat16".to_owned(), "hpu".to_owned());
        model.set_metadata(ModelMetadata { batch_size: 8, sequence_length: 4096, dtype, platform });
    }
    let probe = || Ok(Some(DeviceMemory { used: 5, peak: Some(7), total: Some(96) }));
    let _sampler = metrics.memory_sampler().device("0", probe).start().unwrap();
    Format::Text.encode(&registry).unwrap()
}

#[test]
fn promtool_finds_no_fault_in_either_naming() {
    if installed("promtool") {
        for naming in [Naming::Conventional, Naming::EasyDel] {
            run(promtool("check metrics").write_stdin(full_page(naming)), 0);
        }
    }
}

#[test]
fn the_manual_lists_exactly_the_families_on_the_page() {
    let page = full_page(Naming::Conventional);
    let exported: BTreeSet<_> =
        page.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next()).collect();

    let manual = fs::read_to_string(docs("metrics.md")).unwrap();
    let words = manual.split(|c: char| !c.is_ascii_alphanumeric() && !"_:".contains(c));
    let listed = words.filter(|word| word.strip_prefix("snugfit_").is_some_and(|r| !r.is_empty()));
    assert_eq!(listed.collect::<BTreeSet<_>>(), exported);
}
