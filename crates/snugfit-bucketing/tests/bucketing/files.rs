//! Reading and writing bucket files.

use std::io::{self, Read};

use snugfit_bucketing::{
    BucketFile, Header, Limits, Plan, Quirk, Settings, Shape, Strategy,
    lint::{self, Problem},
};

use crate::support::{assert_mentions, set, small};

fn parse(text: &str) -> BucketFile {
    text.parse().unwrap_or_else(|error| panic!("{text:?}: {error}"))
}

#[test]
fn slips_give_the_clean_files_buckets_and_are_reported_if_the_engine_would_crash() {
    for (text, quirk) in [
        ("(2, 1, [0, 1, 2])", None),
        ("\t2,1,range( 00 , 3 ),  # comment\r\n", None),
        ("(0x2, 1.0, [0_0, +1, 0b10,],)", None),
        ("\u{a0}(2, 1, range(2, -1, -1))\u{a0}", None),
        ("\u{feff}(2, 1, [0, 1, 2])", Some(Quirk::ByteOrderMark)),
        ("\u{feff}# comment\n(2, 1, [0, 1, 2])", Some(Quirk::ByteOrderMark)),
        ("(2, 1, [0, 1, 2]),", Some(Quirk::TrailingComma)),
        ("(2, 1, 0), (2, 1, [1, 2])", Some(Quirk::SeveralEntries)),
        ("[(2, 1, 0), (2, 1, 1), (2, 1, 2)]", Some(Quirk::SeveralEntries)),
        ("[2, 1, [0, 1, 2]]", Some(Quirk::SquareBrackets)),
        ("(2, 1, [0, range(1, 3)])", Some(Quirk::NestedList)),
        ("(2, 1, range(3))", Some(Quirk::LooseRange)),
        ("(2, 1, range(0, 3,))", Some(Quirk::LooseRange)),
        ("(2, 1, range (0, 3))", Some(Quirk::LooseRange)),
        ("(2, 1, Range(0, 3))", Some(Quirk::LooseRange)),
        ("(2, 1, range(0, +3))", Some(Quirk::LooseRange)),
        ("(2, 1, list(range(0, 3)))", Some(Quirk::LooseRange)),
        ("(02, 1, range(0, 3))", Some(Quirk::LeadingZero)),
        ("(2,\u{a0}1, [0, 1, 2])", Some(Quirk::OddSpace)),
    ] {
        let file = parse(text);
        assert_eq!(file.plan().decode, set([[2, 1, 0], [2, 1, 1], [2, 1, 2]]), "{text:?}");
        let report = lint::check_file(&file, &Settings::default(), &small()).unwrap();
        let found = report.faults().find_map(|finding| match finding.problem {
            Problem::Syntax { quirk } => Some((finding.line, quirk)),
            _ => None,
        });
        assert_eq!(found, quirk.map(|quirk| (Some(1), quirk)), "{text:?}");
    }
}

#[test]
fn a_bad_line_is_reported_with_its_line_and_column() {
    for (text, column, problem) in [
        ("(1, 25b, 0)", 5, "whole number"),
        ("(2, 1.9, 8)", 5, "whole number"),
        ("(2, 1, 4294967296)", 8, "whole number"),
        ("(2, True, 8)", 5, "found 'T'"),
        ("(2, 1, \"8\")", 8, "found '\"'"),
        ("  (1; 128; 0)", 5, "found ';'"),
        ("(2, 1, 4*8)", 9, "a comma or )"),
        ("(2, 1, [8", 10, "the end of the line"),
        ("\u{feff}(é, 1, 8)", 2, "found 'é'"),
        ("(1, -128, 0)", 5, "query is -128"),
        ("(0, 1, 0)", 2, "batch is 0"),
        ("(1, 1, range(4, -4, -2))", 8, "is -2"),
        ("(2, 1)", 1, "has 2"),
        ("((2, 4), 1, 8)", 2, "square brackets"),
        ("(1, 2, 4), (128, 256, 512), (1, 2, 3)", 1, "square brackets"),
        ("(1, 1, range(1, 4, 0))", 8, "other than 0"),
        ("(1, 1, range(0, 10001))", 8, "limit is 10000"),
        ("(range(1, 1001), range(1, 1001), range(1, 1001))", 1, "1048576 buckets"),
        ("# snugfit limits: max_num_seqs=8 max_seqs=8", 34, "max_num_seqs=256"),
        ("# snugfit limits: block_size=8 block_size=16", 32, "one value"),
        (&"[".repeat(100_000), 17, "16 deep"),
        (&"1,".repeat(600_000), 1, "1 MiB"),
    ] {
        let error = format!("(1, 256, 0)\r\n# two\r{text}\n").parse::<BucketFile>().unwrap_err();
        assert_mentions(error, &[&format!("line 3, column {column}:"), problem]);
    }
}

#[test]
fn a_line_reads_the_same_however_it_ends() {
    let numbers = ["0", "1", " 7", "  7", "00", "07", "999999999", "4294967295", "4294967296", ""];
    let read = |text: String| text.parse::<BucketFile>().map_err(|error| error.to_string());
    for number in numbers {
        for line in ["(N,2,3)", "(1, N, 3)", "(1, 2,N)", "(1, 2, 3)N", "N(1, 2, 3)"] {
            let line = line.replace('N', number);
            for end in ["\n", "\r\n", "\r", " \n"] {
                assert_eq!(read(format!("{line}{end}")), read(line.clone()), "{line}{end:?}");
            }
        }
    }
}

#[test]
fn the_limit_on_buckets_counts_every_line() {
    let full = "(range(1, 1025), 1, range(0, 1024))\n";
    assert_eq!(parse(full).entries().len(), Plan::MAX_BUCKETS);
    for more in ["(1, 2, 3)\n", "(1, 2, [])\n"] {
        let error = format!("{full}{more}").parse::<BucketFile>().unwrap_err();
        assert_mentions(error, &["line 2", "1048576 buckets"]);
    }
}

#[test]
fn a_files_buckets_are_filtered_but_neither_rounded_nor_extended() {
    let limits = Limits { mamba_chunk_size: 128, contiguous_pa: true, ..Limits::default() };
    let file = parse("(1, [200, 4096], 7)\n(4, 1, 64)");
    let plan = lint::check_file(&file, &Settings::default(), &limits).unwrap().plan;
    assert_eq!((plan.prompt, plan.decode), (set([[1, 200, 7]]), set([[4, 1, 64]])));
}

#[test]
fn endless_and_undecodable_input_is_refused() {
    assert_mentions(BucketFile::read(io::repeat(b'#')).unwrap_err(), &["32 MiB"]);
    let latin1 = b"(1, 2, 3)\n".chain(b"# caf\xe9".as_slice());
    assert_mentions(BucketFile::read(latin1).unwrap_err(), &["line 2", "UTF-8"]);
}

#[test]
fn settings_read_their_file_and_name_it_or_the_missing_phase() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("mine.txt");
    let limits =
        Limits { contiguous_pa: true, max_model_len: 2048, block_size: 256, ..Limits::default() };
    let plan = |text| {
        std::fs::write(&path, text).unwrap();
        Settings::default().with_file(&path).engine_plan(&limits)
    };
    assert_eq!(plan("(1, 256, 0)\n(256, 1, 2112)").unwrap().decode, set([[256, 1, 2112]]));
    assert_mentions(plan("").unwrap_err(), &["no prompt bucket"]);
    assert_mentions(plan("(1, 256, 0)").unwrap_err(), &["no decode bucket"]);
    assert_mentions(plan("(1, 9999, 0)\n(4, 1, 8)").unwrap_err(), &["no prompt bucket"]);
    assert_mentions(plan("\n\n(4, 1 8)").unwrap_err(), &["mine.txt", "line 3, column 7"]);
}

#[test]
fn written_plans_read_back_with_their_header() {
    let limits = Limits { decode_block_size: Some(64), merged_prefill: true, ..small() };
    let header = Header::new(limits).with_cost_model("Llama 3, 8B on Gaudi® 3");
    let long_row = (0..25_000).map(|blocks| Shape::new(1, 1, u32::MAX - blocks));
    let plans = Strategy::ALL.map(|strategy| Settings::new(strategy).plan(&small()).unwrap());
    for plan in plans.into_iter().chain([Plan::new([], long_row)]) {
        let file = parse(&plan.to_bucket_file(&header).unwrap());
        assert_eq!((file.plan(), file.header()), (plan, &header));
        assert_eq!(file.header().limits.build(), Ok(limits));
    }
}

#[test]
fn a_header_of_the_first_release_still_reads() {
    let file = parse(
        "# snugfit limits: max_num_seqs=32 max_num_batched_tokens=2048 max_model_len=4096\n\
         # snugfit limits: block_size=128 num_blocks=1000 num_speculative_tokens=0\n\
         # snugfit limits: mamba_chunk_size=0 max_num_prefill_seqs=1 sharing_factor=3\n\
         # snugfit limits: merged_prefill=false contiguous_pa=false\n\
         # snugfit cost model: mine\n",
    );
    assert_eq!(file.header(), &Header::new(small()).with_cost_model("mine"));
}

#[test]
fn a_cost_models_name_stays_inside_its_comment() {
    let name = "a\n(1, 2, 3)\r(4, 1, 6)\u{2028}\u{85}\x0c\n# snugfit limits: block_size=1";
    let text = Plan::default().to_bucket_file(&Header::default().with_cost_model(name)).unwrap();
    assert!(text.is_ascii() && text.lines().all(|line| line.starts_with('#')), "{text}");
    let file = parse(&text);
    assert!(file.plan().is_empty());
    assert_eq!(file.header().limits.block_size, None);

    let file = parse("# snugfit cost model: \x01 mine\x0e\0\n");
    assert_eq!(file.header().cost_model.as_deref(), Some("mine"));
}

#[test]
fn a_prompt_bucket_that_would_read_back_as_decode_is_not_written() {
    let plan = Plan::new([Shape::new(1, 1, 4)], []);
    assert_mentions(plan.to_bucket_file(&Header::default()).unwrap_err(), &["prompt", "(1, 1, 4)"]);
}
