//! Saved metrics pages.

use std::num::NonZeroU32;

use snugfit_traffic::{Format, Skip};

use crate::support::{listed, read, refusal, rows, skipped};

const VLLM: &str = r#"# HELP python_gc_objects_collected_total Objects collected during gc
python_gc_objects_collected_total{generation="0"} NaN
# TYPE vllm:request_prompt_tokens histogram
vllm:request_prompt_tokens_bucket{engine="0",le="500.0",model_name="a \"b\", le=}"} 400.0
vllm:request_prompt_tokens_bucket{engine="0",le="1000.0",model_name="a \"b\", le=}"} 7e+02
vllm:request_prompt_tokens_bucket{engine="0",le="+Inf",model_name="a \"b\", le=}"} 750.0
vllm:request_prompt_tokens_sum{engine="0",model_name="a \"b\", le=}"} 390000.0
vllm:request_generation_tokens_bucket{le="100.0"} 750.0 1770000000000
vllm:request_generation_tokens_bucket{le="+Inf"} 750.0
vllm:request_generation_tokens_sum 30000.0
vllm:iteration_tokens_total_count{engine="0"} 2500.0
"#;

#[test]
fn requests_match_the_bins_the_mean_and_the_load_of_a_vllm_page() {
    let input = read(VLLM);
    assert_eq!(input.format, Format::VllmMetrics);
    assert_eq!(input.traces[0].concurrency(), NonZeroU32::new(12));
    let rows = rows(&input.traces[0]);
    let up_to = |bound| rows.iter().filter(|&&(_, prompt, _)| prompt <= bound).count();
    assert_eq!([up_to(0), up_to(500), up_to(1000), up_to(2000)], [0, 400, 700, 750]);
    let (prompts, outputs) = rows.iter().fold((0, 0), |(p, o), row| (p + row.1, o + row.2));
    assert!(prompts.abs_diff(390_000) < 1000 && outputs.abs_diff(30_000) < 750);
}

#[test]
fn engines_add_up_and_repeated_scrapes_do_not() {
    assert_eq!(read(VLLM.repeat(2)).traces[0].len(), 750);
    let second = VLLM.replace(r#"engine="0""#, r#"engine="1""#);
    assert_eq!(read(format!("{VLLM}{second}")).traces[0].len(), 1500);
}

#[test]
fn a_partial_or_damaged_page_is_refused() {
    assert!(
        refusal(VLLM.replace("generation_tokens", "other")).contains("no vllm:request_generation")
    );
    assert!(refusal("# TYPE up gauge\nup 1\n").contains("no vllm:request_prompt_tokens"));
    assert!(refusal(VLLM.replace("30000.0", "-1")).starts_with("line 10, column 36"));
}

const SNUGFIT: &str = r#"snugfit_steps_total{model="m",phase="prompt"} 7
snugfit_bucket_steps_total{model="m",phase="prompt",bucket="1x512x8"} 4
snugfit_bucket_steps_total{model="m",phase="decode",bucket="8x1x64"} 0
snugfit_bucket_real_batch_total{model="m",phase="prompt",bucket="1x512x8"} 4
snugfit_bucket_real_query_total{model="m",phase="prompt",bucket="1x512x8"} 1600
snugfit_bucket_real_blocks_total{model="m",phase="prompt",bucket="1x512x8"} 21
# EOF
"#;

#[test]
fn our_own_page_gives_each_buckets_mean_real_shape_or_else_the_bucket() {
    let input = read(SNUGFIT);
    assert_eq!((input.format, input.traffic.padded_only), (Format::SnugfitMetrics, false));
    assert_eq!(listed(&input.traffic.histogram()), ["prompt (1, 400, 5) x4"]);
    assert_eq!(skipped(&input), [(Skip::Unlisted, 3)]);

    let traffic = read(SNUGFIT.replace("bucket_real", "other")).traffic;
    assert_eq!(listed(&traffic.histogram()), ["prompt (1, 512, 8) x4"]);
    assert!(traffic.padded_only);
}
