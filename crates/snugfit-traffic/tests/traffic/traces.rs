//! The public trace layouts, and tables of the user's own. All rows are invented.

use std::time::Duration;

use snugfit_traffic::{Format, Request, Skip, TimeUnit, Trace, TraceBuilder, Workload};

use crate::support::{gzip, read, read_with, refusal, refusal_with, rows, skipped};

#[test]
fn every_public_layout_gives_the_same_requests() {
    let layouts = [
        (
            Format::Azure,
            "TIMESTAMP,ContextTokens,GeneratedTokens\r\n\
             2023-11-16 09:00:01.2345670,700,30\r\n2023-11-16 09:00:03.2345670,40,9",
        ),
        (
            Format::Azure,
            "TIMESTAMP,ContextTokens,GeneratedTokens\n\
             2024-05-11 09:00:01+00:00,700,30\n2024-05-11 11:00:03.000001+02:00,40,9\n",
        ),
        (
            Format::Azure,
            "TIMESTAMP,NumImages,ContextTokens,GeneratedTokens\n\
             2024-10-16T09:00:01.234Z,2,700,30\n2024-10-16T09:00:03.234Z,0,40,9\n",
        ),
        (
            Format::Mooncake,
            r#"{"timestamp": 1500, "input_length": 700, "output_length": 30, "hash_ids": [0, 7]}
               {"timestamp": 3500, "input_length": 40, "output_length": 9, "hash_ids": [8]}"#,
        ),
        (
            Format::QwenBailian,
            r#"{"chat_id": 1, "timestamp": 1.5, "input_length": 700, "output_length": 30, "hash_ids": [3]}
               {"chat_id": 2, "timestamp": 3.5, "input_length": 40, "output_length": 9, "hash_ids": [4]}"#,
        ),
        (
            Format::BurstGpt,
            "Timestamp,Model,Request tokens,Response tokens,Total tokens,Log Type\n\
             5,A,700,30,730,Conversation log\n7,B,40,9,49,API log\n",
        ),
        (
            Format::BurstGpt,
            "Timestamp,Session ID,Elapsed time,Model,Request tokens,Response tokens,Total tokens\n\
             19000005.0,ab-1,4,A,700,30,730\n19000007.0,,1,B,40,9,49\n",
        ),
        (Format::Vidur, "arrived_at,num_prefill_tokens,num_decode_tokens\n0.0,700,30\n2.0,40,9\n"),
        (Format::Requests, "time_ms,prompt_tokens,completion_tokens\n10,700,30\n2010,40,9\n"),
    ];
    for (format, text) in layouts {
        for input in [read(text), read(gzip(text))] {
            assert_eq!(input.format, format, "{text}");
            assert_eq!(rows(&input.traces[0]), [(0, 700, 30), (2000, 40, 9)], "{text}");
            assert_eq!(skipped(&input), [], "{text}");
        }
    }
}

#[test]
fn each_layout_has_its_own_tokens_for_a_hash() {
    let mooncake = r#"{"timestamp": 0, "input_length": 9, "output_length": 1, "hash_ids": [5, 6]}"#;
    let qwen = mooncake.replace('{', r#"{"chat_id": 0, "#);
    for (text, tokens) in [(mooncake, 512), (&qwen, 16)] {
        let trace = &read(text).traces[0];
        assert_eq!(trace.tokens_per_hash().get(), tokens);
        assert_eq!(trace.requests().next().unwrap().unwrap().prefix_hashes, [5, 6]);
    }
}

#[test]
fn a_burstgpt_row_without_a_response_is_a_counted_failure() {
    let input = read("Timestamp,Request tokens,Response tokens\n1,10,0\n2,20,5\n");
    assert_eq!(rows(&input.traces[0]), [(0, 20, 5)]);
    assert_eq!(skipped(&input), [(Skip::Failed, 1)]);
}

#[test]
fn rows_without_times_keep_their_order() {
    let input = read("num_prefill_tokens,num_decode_tokens,pd_ratio\n9,1,9.0\n3,1,3.0\n5,1,5.0\n");
    assert!(!input.traces[0].is_timed());
    assert_eq!(rows(&input.traces[0]), [(0, 9, 1), (0, 3, 1), (0, 5, 1)]);
}

#[test]
fn the_user_can_name_columns_and_nested_keys() {
    let csv = ("at,in,out\n1000,7,2\n4000,8,3\n", "in", "out");
    let json = r#"{"at": 1000, "usage": {"in": 7, "out": 2}}
                  {"usage": {"out": 3, "in": 8}, "at": 4000}"#;
    for (text, prompt, output) in [csv, (json, "usage.in", "usage.out")] {
        assert!(refusal(text).contains("no table with known column names"));
        let input = read_with(text, |options| {
            (options.time_column, options.time_unit) =
                (Some("at".into()), Some(TimeUnit::Milliseconds));
            (options.prompt_column, options.output_column) =
                (Some(prompt.into()), Some(output.into()));
        });
        assert_eq!(rows(&input.traces[0]), [(0, 7, 2), (3000, 8, 3)]);
    }
}

#[test]
fn a_missing_or_doubtful_column_is_named() {
    assert_eq!(refusal("prompt_tokens\n5\n"), "found no column for the output tokens");
    assert_eq!(
        refusal("prompt_tokens,input_tokens,output_tokens\n5,5,1\n"),
        r#"both "prompt_tokens" and "input_tokens" could be the column for the prompt tokens"#
    );
    let embeddings = read_with("prompt_tokens\n5\n", |options| options.prompts_only = true);
    assert_eq!(rows(&embeddings.traces[0]), [(0, 5, 0)]);
}

#[test]
fn a_bad_row_is_located_or_counted() {
    let cases = [
        (
            "input_len,output_len\n5,1\n\n6,-2\n7,1\n",
            (4, 2),
            r#"(output_len): "-2" is not a whole"#,
        ),
        ("input_len,output_len\r\n5,1\r\n6.5,2\r\n7,1", (3, 1), r#""6.5" is not a whole"#),
        ("input_len,output_len\n5,1\n4294967296,2\n7,1\n", (3, 1), "from 0 to 4294967295"),
        ("input_len,output_len\n5,1\n6\n7,1\n", (3, 2), "is missing"),
        ("input_len,output_len\n5,1\n1,024,2\n7,1\n", (3, 3), "only 2 columns"),
        (
            "{\"input_len\":5,\"output_len\":1}\n{\"input_len\":6,,}\n{\"input_len\":7,\"output_len\":1}",
            (2, 16),
            "not the expected JSON",
        ),
    ];
    for (text, (line, column), problem) in cases {
        let message = refusal(text);
        assert!(message.starts_with(&format!("line {line}, column {column}")), "{message}");
        assert!(message.contains(problem), "{message}");

        let input = read_with(text, |options| options.skip_bad_rows = true);
        assert_eq!(rows(&input.traces[0]), [(0, 5, 1), (0, 7, 1)]);
        assert_eq!(skipped(&input), [(Skip::Malformed, 1)]);
        assert_eq!(input.traffic.skipped.first_malformed(), Some((line, column)));
    }
}

#[test]
fn a_record_cut_off_by_the_end_is_counted() {
    let input = read("{\"input_len\":5,\"output_len\":1}\n{\"input_len\":6,\"outp");
    assert_eq!((input.traces[0].len(), skipped(&input)), (1, vec![(Skip::CutOff, 1)]));
}

#[test]
fn a_word_that_stands_for_a_missing_number_is_shown() {
    for gap in ["NaN", "N/A", "null"] {
        assert!(refusal(format!("input_len,output_len\n5,1\n{gap},1\n")).contains(gap));
    }
}

#[test]
fn no_message_repeats_a_prompt() {
    let texts = [
        "text,output_len\nmy secret plan,1\n",
        r#"{"text": "my secret plan", "output_len": 1}"#,
        r#"{"text": {"content": "my secret plan"}, "output_len": 1}"#,
        "{\"text\": 5, \"output_len\": 1}\n{\"text\": 5 \"my secret plan\"}\n",
        "{\"text\": 5, \"output_len\": 1}\nmy secret plan\n",
        "text,output_len\n秘密,1\n",
    ];
    for text in texts {
        let message = refusal_with(text, |options| options.prompt_column = Some("text".into()));
        assert!(message.starts_with("line "), "{message}");
        assert!(!message.contains("secret") && !message.contains('秘'), "{message}");
    }
}

#[test]
fn a_trace_too_large_for_one_batch_still_comes_out_in_order() {
    // Hashes make the requests large, so that few are needed to fill several batches.
    let request = |second| Request {
        prefix_hashes: vec![u64::MAX - second; 4096],
        ..Request::new(Duration::from_secs(second), second as u32 + 1, 1)
    };
    let mut builder = TraceBuilder::timed();
    (0..700).for_each(|index| builder.push(request(index * 337 % 700)).unwrap());
    let trace = builder.build().unwrap();
    assert!(trace.requests().map(Result::unwrap).eq((0..700).map(request)));
}

#[test]
fn requests_that_arrive_together_have_one_order() {
    let trace = |lengths: [u32; 4]| {
        rows(&Trace::new(lengths.map(|length| Request::new(Duration::ZERO, length, 1))).unwrap())
    };
    assert_eq!(trace([1, 2, 3, 4]), trace([3, 1, 4, 2]));
}

#[test]
fn the_workload_follows_its_seed_and_keeps_within_the_model_length() {
    let make = |seed| rows(&Workload { requests: 500, seed, max_model_len: 4096 }.trace().unwrap());
    assert_eq!(make(1), make(1));
    assert_ne!(make(1), make(2));
    assert_eq!(make(1).len(), 500);
    assert!(make(1).iter().all(|&(_, prompt, output)| prompt > 0 && prompt + output <= 4096));
}
