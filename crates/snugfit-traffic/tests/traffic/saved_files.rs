//! Files as people, spreadsheets and other systems save them.

use snugfit_traffic::{DateOrder, DecimalMark, ReadOptions, Skip, TimeUnit};

use crate::support::{Row, gzip, read, read_with, refusal, rows, skipped};

const CLEAN: &str = "TIMESTAMP,ContextTokens,GeneratedTokens\n\
                     2026-03-24 09:00:01,1024,30\n2026-03-24 13:00:03,40,9\n";
const EXPECTED: [Row; 2] = [(0, 1024, 30), (14_402_000, 40, 9)];

#[test]
fn other_encodings_line_ends_and_separators_change_nothing() {
    let utf16 = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let (first, second) = CLEAN.split_at(50);
    let variants: [Vec<u8>; 12] = [
        format!("\u{feff}{CLEAN}").into(),
        utf16,
        [gzip(first), gzip(second)].concat(),
        CLEAN.replace('\n', "\r\n").into(),
        CLEAN.replace('\n', "\r").into(),
        CLEAN.trim_end().into(),
        CLEAN.replace(',', ";").into(),
        CLEAN.replace(',', "\t").into(),
        CLEAN.replace(',', " , ").into(),
        CLEAN.replace('\n', ",,\n").into(),
        CLEAN.to_lowercase().replace("tokens", " Tokens").into(),
        "GeneratedTokens,Note,TIMESTAMP,ContextTokens\n\
         9,\"a, b\",2026-03-24 13:00:03,40\n30,\"two\nlines\",2026-03-24 09:00:01,1024\n"
            .into(),
    ];
    for text in variants {
        let input = read(&text);
        assert_eq!(rows(&input.traces[0]), EXPECTED, "{}", text.escape_ascii());
        assert_eq!(skipped(&input), []);
    }
}

#[test]
fn rows_that_are_not_data_are_counted() {
    let header = CLEAN.lines().next().unwrap();
    let input =
        read(format!("Traffic of March\n\n{CLEAN},,\n# a remark\n{header}\nTotal,1064,39\n"));
    assert_eq!(rows(&input.traces[0]), EXPECTED);
    assert_eq!(skipped(&input), [(Skip::EmptyRow, 1), (Skip::NotData, 4)]);
}

#[test]
fn numbers_can_be_spelled_as_spreadsheets_do() {
    for number in ["1024.0", "1.024E+03", "\"1,024\"", "1 024", "\"1024\"", "+1024", "01024"] {
        assert_eq!(rows(&read(CLEAN.replace("1024", number)).traces[0]), EXPECTED, "{number}");
    }
    for number in ["1024,0", "1.024"] {
        let text = CLEAN.replace(',', ";").replace("1024", number);
        assert_eq!(rows(&read(text).traces[0]), EXPECTED, "{number}");
    }
}

#[test]
fn dates_can_be_spelled_in_many_ways() {
    let spellings = [
        ["2026-03-24T09:00:01Z", "2026-03-24T14:00:03+01:00"],
        ["2026/03/24 09:00:01", "2026/03/24 13:00:03"],
        ["24.03.2026 09:00:01", "24.03.2026 13:00:03"],
        ["24/03/2026 9:00:01", "24/03/2026 13:00:03"],
        ["3/24/2026 9:00:01 AM", "3/24/2026 1:00:03 PM"],
        ["24 Mar 2026 09:00:01 UTC", "24 Mar 2026 13:00:03 UTC"],
        ["\"March 24, 2026 09:00:01\"", "\"March 24, 2026 13:00:03\""],
    ];
    for [first, second] in spellings {
        let text =
            CLEAN.replace("2026-03-24 09:00:01", first).replace("2026-03-24 13:00:03", second);
        assert_eq!(rows(&read(text).traces[0]), EXPECTED, "{first}");
    }
}

#[test]
fn a_later_row_can_settle_the_order_of_day_and_month() {
    let input = read("time,input_len,output_len\n12/01/2026 00:00,1,1\n13/01/2026 00:00,2,1\n");
    assert_eq!(rows(&input.traces[0]), [(0, 1, 1), (86_400_000, 2, 1)]);
}

#[test]
fn what_stays_ambiguous_is_refused_until_an_option_settles_it() {
    let cases: [(_, _, fn(&mut ReadOptions), _); 3] = [
        (
            "time,input_len,output_len\n03/04/2026 00:00,1,1\n04/04/2026 00:00,1,1\n",
            "could have the day or the month first",
            |options| options.date_order = Some(DateOrder::DayFirst),
            86_400_000,
        ),
        (
            "time,input_len,output_len\n0,1,1\n1500,1,1\n",
            "unknown unit",
            |options| options.time_unit = Some(TimeUnit::Milliseconds),
            1500,
        ),
        (
            "time_s;input_len;output_len\n0;1;1\n1,500;1;1\n",
            "decimal mark or a thousands separator",
            |options| options.decimal_mark = Some(DecimalMark::Comma),
            1500,
        ),
    ];
    for (text, cause, settle, gap) in cases {
        assert!(refusal(text).contains(cause), "{}", refusal(text));
        assert_eq!(rows(&read_with(text, settle).traces[0])[1].0, gap);
    }
}

#[test]
fn json_records_can_be_an_array_and_loosely_typed() {
    let text = "```json\n[\n {\"Input_Len\": \"7\",\n  \"output_len\": 2.0},\n\n \
                {\"output_len\": 3, \"input_len\": 8, \"other\": [{}]}\n]\n```\n";
    assert_eq!(rows(&read(text).traces[0]), [(0, 7, 2), (0, 8, 3)]);
}

#[test]
fn what_is_no_input_says_what_it_is() {
    assert_eq!(refusal(" \n"), "the input is empty");
    assert!(refusal(b"PK\x03\x04\0\0\x08\0").contains("not text"));
    assert!(refusal("version https://git-lfs.github.com/spec/v1\n").contains("git lfs pull"));
    let open_quote = refusal("input_len,output_len\n4,1\n\"5,1\n6,1\n");
    assert!(open_quote.contains("line 3") && open_quote.contains("quote is never closed"));
    let compressed = gzip(CLEAN);
    let cut = snugfit_traffic::read(&compressed[..compressed.len() - 12], &ReadOptions::default());
    assert!(cut.is_err());
}
