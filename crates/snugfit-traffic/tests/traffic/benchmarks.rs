//! The results of `vllm bench serve`.

use std::num::NonZeroU32;

use snugfit_traffic::{Format, Skip};

use crate::support::{read, refusal, rows, skipped};

const RESULT: &str = r#"{"date": "20260304-100001", "num_prompts": 3, "request_rate": "inf",
 "max_concurrency": 2, "goodput": null, "input_lens": [500, 1000, 800], "output_lens": [3, 2, 0],
 "start_times": [7000.25, 7000.0, 0.0], "itls": [[0.02, 0.02], [0.03], []],
 "generated_texts": ["a secret", "d \"e\"", ""], "errors": ["", "", "timeout"]}"#;

#[test]
fn the_arrays_become_requests_and_failures_are_counted() {
    let input = read(RESULT);
    assert_eq!(input.format, Format::Benchmark);
    assert_eq!(rows(&input.traces[0]), [(0, 1000, 2), (250, 500, 3)]);
    assert_eq!(input.traces[0].concurrency(), NonZeroU32::new(2));
    assert_eq!(skipped(&input), [(Skip::Failed, 1)]);
}

#[test]
fn appended_results_are_separate_traces() {
    let second = r#"{"num_prompts": 1, "max_concurrency": null, "input_lens": [64.0]}"#;
    let input = read(format!("{}\n{second}\n", RESULT.replace('\n', "")));
    assert_eq!(input.traces.len(), 2);
    assert_eq!(rows(&input.traces[1]), [(0, 64, 0)]);
    assert_eq!((input.traces[1].is_timed(), input.traces[1].concurrency()), (false, None));
}

#[test]
fn without_start_times_requests_arrive_at_the_stated_rate() {
    let input = read(format!(r#"{{"request_rate": 4.0, "input_lens": {:?}}}"#, [9; 2000]));
    let (last, ..) = rows(&input.traces[0])[1999];
    assert!((450_000..550_000).contains(&last), "{last} ms");
}

#[test]
fn faults_are_named_without_the_generated_text() {
    let faults = [
        (r#"{"num_prompts": 3, "completed": 3}"#.to_owned(), "--save-detailed"),
        (RESULT.replace("[3, 2, 0]", "[3, 2]"), "2 output_lens for 3 input_lens"),
        (RESULT.replace("1000,", r#""a secret","#), "line 2, column 7"),
        (RESULT[..RESULT.find("cret").unwrap() + 4].to_owned(), "line 4, column 30"),
    ];
    for (text, expected) in faults {
        let message = refusal(text);
        assert!(message.contains(expected) && !message.contains("secret"), "{message}");
    }
}
