//! Stored histograms, how traffic adds up, and tables of timings.

use snugfit_traffic::bucketing::{Limits, Phase, Shape};
use snugfit_traffic::{Format, Simulator, Traffic, Workload, read_timings};

use crate::support::{listed, read, refusal};

const CSV: &str =
    "phase,batch,query,blocks,count\nprompt,1,200,3,4\ndecode,8,1,90,7\ntokens,1,33,0,2\n";

#[test]
fn both_stored_forms_read_back() {
    let traffic = read(CSV).traffic;
    assert_eq!((traffic.to_csv().as_str(), traffic.steps()), (CSV, 13));
    let stored = traffic.to_stored();
    for json in [serde_json::to_string(&stored), serde_json::to_string_pretty(&stored)] {
        let input = read(json.unwrap());
        assert_eq!((input.format, input.traffic.to_csv().as_str()), (Format::Shapes, CSV));
    }
}

#[test]
fn a_later_version_and_impossible_shapes_are_refused() {
    assert!(refusal(r#"{"version": 2, "shapes": []}"#).contains("format version 2"));
    assert!(refusal(CSV.replace("decode,8,1", "decode,8,2")).starts_with("line 3, column 3"));
    assert!(refusal(CSV.replace("prompt,1", "prompt,0")).starts_with("line 2, column 2"));
    let json =
        r#"{"shapes": [{"phase": "decode", "batch": 0, "query": 1, "blocks": 1, "count": 1}]}"#;
    assert!(refusal(json).contains("is not a possible shape"));
}

#[test]
fn histograms_add_up_when_joined_or_merged_and_saturate() {
    let mut merged = read(CSV).traffic;
    merged.merge(read(CSV).traffic);
    assert_eq!(listed(&merged.histogram()), ["prompt (1, 200, 3) x8", "decode (8, 1, 90) x14"]);
    assert_eq!(read(CSV.repeat(2)).traffic.to_csv(), merged.to_csv());
    let huge = CSV.replace(",7\n", &format!(",{}\n", u64::MAX));
    assert_eq!(read(huge.repeat(2)).traffic.steps(), u64::MAX);
}

#[test]
fn holding_out_splits_the_steps_without_loss() {
    let trace = Workload { requests: 200, ..Workload::default() }.trace().unwrap();
    let simulator = Simulator::new(&Limits::default(), |_, _| 20_000.0);
    let (traffic, _) = simulator.count(&trace, |_| {}).unwrap();
    let (mut earlier, later) = traffic.hold_out(0.3).unwrap();
    assert!((50..=70).contains(&later.prompt_lengths.total()));
    earlier.merge(&later);
    assert_eq!(earlier, traffic.counts());
    assert_eq!(Traffic::from(traffic.histogram()).hold_out(0.3), None);
}

#[test]
fn timings_need_only_batch_query_and_seconds() {
    let timings = read_timings("Seconds;Batch;Query\n0,25;2;128\n".as_bytes()).unwrap();
    assert_eq!(timings, [(Phase::Prompt, Shape::new(2, 128, 0), 0.25)]);
    let error = read_timings("batch,query\n1,2\n".as_bytes()).unwrap_err();
    assert_eq!(error.to_string(), "found no column for the seconds");
    let error = read_timings("batch,query,blocks,seconds\n8,1,64,2\n".as_bytes()).unwrap_err();
    assert_eq!(error.to_string(), "found no column for the phase");
}
