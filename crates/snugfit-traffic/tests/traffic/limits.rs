//! Input beyond the stated limits. Each source here is endless, so only a refusal ends its test.

use std::io::{self, Read};

use snugfit_traffic::{Event, EventParser, MAX_RECORD_BYTES, ReadError, ReadOptions};

use crate::support::{read, refusal};

#[test]
fn an_endless_record_is_refused_in_every_syntax() {
    let starts = [
        ("[fwd] ('decode', 8, 1, 64)\n", 2),
        ("input_len,output_len\n1,1\n\"", 3),
        ("{\"input_len\": 1, \"output_len\": 1}\n{\"text\": \"", 2),
        ("[{\"ph\": \"X\", \"name\": \"", 1),
        ("{\"num_prompts\": 1,\n\"", 2),
        ("# TYPE a gauge\n", 2),
    ];
    for (start, expected) in starts {
        let endless = start.as_bytes().chain(io::repeat(b'x'));
        let error = snugfit_traffic::read(endless, &ReadOptions::default()).unwrap_err();
        assert!(matches!(error, ReadError::RecordTooLong { line } if line == expected), "{error}");
    }
}

#[test]
fn a_follower_goes_on_after_a_line_that_is_too_long() {
    let mut parser = EventParser::log();
    assert!(parser.push(&vec![b'x'; MAX_RECORD_BYTES + 1], drop).is_err());
    let mut events = Vec::new();
    parser.push(b"xx\nSkipping warmup...\n", |event| events.push(event)).unwrap();
    assert_eq!(events, [Event::WarmedUp { time: None, bytes: None }]);
}

#[test]
fn deep_nesting_does_not_overflow_the_stack() {
    let nested = "[".repeat(100_000) + &"]".repeat(100_000);
    let record = format!(r#"{{"input_len": 1, "output_len": 1, "other": {nested}}}"#);
    assert_eq!(read(record).traces[0].len(), 1);
    assert_eq!(read(format!(r#"{{"input_lens": [1], "itls": {nested}}}"#)).traces[0].len(), 1);
    assert!(
        refusal(format!(r#"{{"input_len": {nested}, "output_len": 1}}"#)).contains("whole number")
    );
}

#[test]
fn a_list_of_too_many_buckets_is_not_allocated() {
    let input = read("Generated 99999999999 prompt buckets: [(1, 256)]\n");
    assert_eq!(input.traffic.skipped.first_malformed(), Some((1, 1)));
}
