//! A plan as vllm-gaudi takes it: a bucket file, and the settings that must go with it.

use snugfit_bucketing::{BucketFileError, Header, Limits};

use crate::{CostModel, Planned};

/// The text of a bucket file. Its header records the limits and the cost model, and its comments
/// say how to start the server.
///
/// # Errors
///
/// If the limits allow only buckets that a file cannot express, such as one-token prompts.
pub fn gaudi_file(
    planned: &Planned,
    limits: &Limits,
    cost: &CostModel,
) -> Result<String, BucketFileError> {
    let mut text = format!(
        "# {} buckets for vllm-gaudi. Point VLLM_BUCKETING_FROM_FILE at this file, and use\n#   {}\n#   {}\n",
        planned.plan.len(),
        gaudi_variables(limits),
        gaudi_flags(limits),
    );
    text.extend(planned.caveats.iter().map(|caveat| format!("# Beware: {caveat}.\n")));
    let header = Header::new(*limits).with_cost_model(cost.name());
    Ok(text + &planned.entries.to_bucket_file(&header)?)
}

/// The variables, besides the file's path, that decide which buckets the engine keeps and warms,
/// as shell assignments. Defaults are spelled out, because an image may set others.
pub fn gaudi_variables(limits: &Limits) -> String {
    format!(
        "VLLM_CONTIGUOUS_PA={} VLLM_MERGED_PREFILL={} VLLM_PROMPT_BS_BUCKET_MAX={}",
        limits.contiguous_pa, limits.merged_prefill, limits.max_num_prefill_seqs
    )
}

/// The flags of `vllm serve` that set these limits. The engine sizes its cache by itself.
pub fn gaudi_flags(limits: &Limits) -> String {
    format!(
        "--max-num-seqs {} --max-num-batched-tokens {} --max-model-len {} --block-size {}",
        limits.max_num_seqs, limits.max_num_batched_tokens, limits.max_model_len, limits.block_size
    )
}
