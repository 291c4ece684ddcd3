//! vllm-gaudi's rules for making buckets of axes, one at a time, on lists short enough to read.

use std::collections::BTreeSet;

use snugfit_bucketing::{BucketSet, Limits, Plan, Shape};

use crate::support::{environment, set, small};

/// Two sequences of up to four blocks.
fn tiny() -> Limits {
    Limits { max_num_seqs: 2, max_model_len: 512, max_num_batched_tokens: 256, ..small() }
}

fn plan(strategy: &str, vars: &str, limits: Limits) -> Plan {
    let env = environment(&format!("VLLM_BUCKETING_STRATEGY={strategy};{vars}")).expect("valid");
    let limits = env.limits.or(limits.into()).build().expect("valid limits");
    env.settings.engine_plan(&limits).expect("a plan")
}

fn values(set: &BucketSet, axis: fn(Shape) -> u32) -> Vec<u32> {
    set.iter().map(axis).collect::<BTreeSet<_>>().into_iter().collect()
}

#[test]
fn each_strategy_has_its_own_default_axes() {
    let limits = Limits { max_model_len: 2000, ..small() };
    for (strategy, contexts, batches) in [
        ("exp", vec![0, 1, 2, 4, 8, 14], vec![1, 2, 4, 8, 12, 20, 32]),
        ("lin", (0..=14).collect(), vec![1, 2, 4, 8, 16, 32]),
        ("pad", vec![0, 1, 2, 4, 6, 8, 12, 15], vec![1, 2, 4, 6, 8, 12, 16, 22, 24, 32]),
    ] {
        let plan = plan(strategy, "", limits);
        assert_eq!(values(&plan.prompt, |bucket| bucket.blocks), contexts, "{strategy}");
        assert_eq!(values(&plan.decode, |bucket| bucket.batch), batches, "{strategy}");
    }
}

#[test]
fn the_old_query_names_stand_in_field_by_field() {
    let vars = "VLLM_PROMPT_SEQ_BUCKET_MIN=64;VLLM_PROMPT_SEQ_BUCKET_MAX=128;\
                VLLM_PROMPT_QUERY_BUCKET_MAX=256";
    assert_eq!(values(&plan("lin", vars, small()).prompt, |bucket| bucket.query), [64, 128, 256]);
}

#[test]
fn exp_takes_a_shortest_query_of_one_and_no_other() {
    let first = |vars| plan("exp", vars, small()).prompt.as_slice()[0].query;
    assert_eq!(first("VLLM_PROMPT_QUERY_BUCKET_MIN=1"), 1);
    assert_eq!(first("VLLM_PROMPT_QUERY_BUCKET_MIN=2"), 128);
    assert_eq!(first("VLLM_PROMPT_SEQ_BUCKET_MIN=1"), 128);
}

#[test]
fn prompt_batches_reach_the_variable_within_the_token_budget() {
    let vars = "VLLM_PROMPT_BS_BUCKET_MAX=4;VLLM_PROMPT_CTX_BUCKET_MAX=0";
    assert_eq!(plan("lin", vars, tiny()).prompt, set([[1, 128, 0], [1, 256, 0], [2, 128, 0]]));
}

#[test]
fn from_8192_tokens_each_query_gets_the_context_that_it_leaves_room_for() {
    let row_ends = |vars, max_model_len| {
        let limits = Limits { max_model_len, max_num_batched_tokens: 384, ..tiny() };
        let prompt = plan("lin", vars, limits).prompt;
        prompt.rows().map(|row| row[row.len() - 1].blocks).collect::<Vec<_>>()
    };
    assert_eq!(row_ends("", 8191), [62, 62, 62]);
    // The last row's edge, 61, is below the axis's second-largest value.
    assert_eq!(row_ends("", 8192), [63, 62, 62]);
    let coarse = "VLLM_PROMPT_CTX_BUCKET_STEP=32";
    assert_eq!(row_ends(coarse, 8192), [63, 62, 61]);
    // An edge must be strictly below a stated maximum.
    assert_eq!(row_ends(&format!("{coarse};VLLM_PROMPT_CTX_BUCKET_MAX=62"), 8192), [32, 32, 61]);
}

#[test]
fn a_merged_query_beyond_the_model_length_inherits_the_previous_edge() {
    let limits = Limits { max_model_len: 8200, max_num_batched_tokens: 12_288, ..tiny() };
    let vars = "VLLM_MERGED_PREFILL=1;VLLM_PROMPT_QUERY_BUCKET_MIN=6144;\
                VLLM_PROMPT_QUERY_BUCKET_STEP=1536;VLLM_PROMPT_CTX_BUCKET_STEP=30";
    let expected = set([[1, 6144, 0], [1, 6144, 16], [1, 12_288, 0], [1, 12_288, 16]]);
    assert_eq!(plan("lin", vars, limits).prompt, expected);
}

#[test]
fn merged_prefill_has_one_row_with_coarser_queries_and_the_context_of_every_prompt() {
    let limits = Limits { max_model_len: 768, max_num_batched_tokens: 1024, ..tiny() };
    let prompt = plan("lin", "VLLM_MERGED_PREFILL=1;VLLM_PROMPT_BS_BUCKET_MAX=2", limits).prompt;
    assert_eq!(values(&prompt, |bucket| bucket.batch), [1]);
    assert_eq!(values(&prompt, |bucket| bucket.query), [128, 256, 512, 1024]);
    assert!(prompt.contains(Shape::new(1, 512, 8)) && prompt.contains(Shape::new(1, 1024, 4)));
    assert!(!prompt.contains(Shape::new(1, 1024, 8)));
}

#[test]
fn a_sliding_window_drops_long_fresh_prompts_that_are_not_whole_slices() {
    let vars = "PT_HPU_SDPA_QKV_SLICE_MODE_FWD=1;PT_HPU_SDPA_BC_FACTOR=256;\
                VLLM_FUSEDSDPA_SLIDE_THLD=384";
    let limits = Limits { max_num_batched_tokens: 512, ..tiny() };
    let (sliced, plain) = (plan("lin", vars, limits).prompt, plan("lin", "", limits).prompt);
    let dropped: Vec<_> = plain.iter().filter(|&bucket| !sliced.contains(bucket)).collect();
    assert_eq!(dropped, [Shape::new(1, 384, 0)]);
}

#[test]
fn paged_decode_rows_run_from_a_block_each_to_what_they_can_hold() {
    let expected = set([[1, 1, 1], [1, 1, 2], [1, 1, 4], [2, 1, 2], [2, 1, 4], [2, 1, 8]]);
    assert_eq!(plan("lin", "", tiny()).decode, expected);
}

#[test]
fn contiguous_decode_rows_end_at_the_cache_whatever_the_variables_say() {
    let blocks = |strategy, vars| {
        let limits = Limits { contiguous_pa: true, num_blocks: 300, ..tiny() };
        values(&plan(strategy, vars, limits).decode, |bucket| bucket.blocks)
    };
    assert_eq!(blocks("lin", "VLLM_DECODE_BLOCK_BUCKET_MAX=2"), [1, 2, 300]);
    assert_eq!(blocks("pad", "VLLM_DECODE_BLOCK_BUCKET_MAX=9000"), [128, 256, 300]);
    // A minimum that is out of range becomes one step below the cache.
    assert_eq!(blocks("pad", "VLLM_DECODE_BLOCK_BUCKET_MIN=301"), [172, 300]);
    assert_eq!(blocks("lin", "VLLM_DECODE_BLOCK_BUCKET_MIN=301"), [256, 300]);
}

#[test]
fn speculation_adds_wider_rows_for_each_decode_bucket() {
    let vars = "VLLM_DECODE_BS_BUCKET_MIN=2;VLLM_DECODE_BLOCK_BUCKET_MIN=4";
    let decode = plan("lin", vars, Limits { num_speculative_tokens: 2, ..tiny() }).decode;
    // Six rows cannot run on the first seed's own four blocks.
    assert_eq!(decode, set([[2, 1, 4], [2, 1, 8], [6, 1, 8], [6, 1, 12], [6, 1, 24]]));
}

#[test]
fn without_the_clamp_exp_has_extra_block_counts() {
    let limits = Limits { max_num_seqs: 1, max_model_len: 1 << 17, num_blocks: 100, ..small() };
    let unclamped = plan("exp", "", Limits { mamba_chunk_size: 128, ..limits }).decode;
    // Eleven terms reach 1,024 blocks, and three more are for being 3.4 times the clamp.
    let terms = [1, 2, 3, 5, 9, 15, 25, 42, 72, 122, 207, 353, 601, 1024];
    assert_eq!(values(&unclamped, |bucket| bucket.blocks), terms);
}
