//! The flags that state a server's limits, layered over its variables and what the input records.

use std::fmt;

use anyhow::{Context, bail};
use snugfit::bucketing::{Environment, Limits, LimitsBuilder, Settings};

const HEADING: &str = "Limits (else from VLLM_* variables, then the input, then defaults)";

/// vLLM's flags under both of its spellings. None has a default here, so that a log or a file's
/// header can fill it in.
#[derive(Debug, Clone, Default, clap::Args)]
pub(crate) struct LimitArgs {
    #[arg(long, alias = "max_num_seqs")]
    #[arg(value_name = "N", value_parser = count, help_heading = HEADING)]
    #[arg(help = with_default("Most sequences in one step", |l| l.max_num_seqs))]
    max_num_seqs: Option<u32>,

    #[arg(long, alias = "max_num_batched_tokens")]
    #[arg(value_name = "N", value_parser = count, help_heading = HEADING)]
    #[arg(help = with_default("Token budget of one step", |l| l.max_num_batched_tokens))]
    max_num_batched_tokens: Option<u32>,

    #[arg(long, alias = "max_model_len")]
    #[arg(value_name = "N", value_parser = count, help_heading = HEADING)]
    #[arg(help = with_default("Longest sequence; 32k is 32000, 32K is 32768", |l| l.max_model_len))]
    max_model_len: Option<u32>,

    #[arg(long, alias = "block_size")]
    #[arg(value_name = "N", value_parser = count, help_heading = HEADING)]
    #[arg(help = with_default("Tokens in one cache block", |l| l.block_size))]
    block_size: Option<u32>,

    #[arg(long, aliases = ["num_blocks", "num-gpu-blocks-override"])]
    #[arg(value_name = "N", value_parser = count, help_heading = HEADING)]
    #[arg(help = with_default("Blocks in the KV cache", |l| l.num_blocks))]
    num_blocks: Option<u32>,

    /// Draft tokens for each sequence [default: none]
    #[arg(long, alias = "num_speculative_tokens")]
    #[arg(value_name = "N", value_parser = count, help_heading = HEADING)]
    num_speculative_tokens: Option<u32>,

    /// Chunk size of a Mamba model [default: none]
    #[arg(long, alias = "mamba_chunk_size")]
    #[arg(value_name = "N", value_parser = count, help_heading = HEADING)]
    mamba_chunk_size: Option<u32>,

    #[arg(long, alias = "max_num_prefill_seqs")]
    #[arg(value_name = "N", value_parser = count, help_heading = HEADING)]
    #[arg(help = with_default("Most rows in a prompt step", |l| l.max_num_prefill_seqs))]
    max_num_prefill_seqs: Option<u32>,

    /// Tokens in one block as decode attention counts them [default: the block size]
    #[arg(long, value_name = "N", value_parser = count, help_heading = HEADING)]
    decode_block_size: Option<u32>,

    #[arg(long, value_name = "N", value_parser = count, help_heading = HEADING)]
    #[arg(help = with_default("Caches that shared prefixes can add up to", |l| l.sharing_factor))]
    sharing_factor: Option<u32>,

    /// Join the prompts of a step into one row
    #[arg(long, help_heading = HEADING, value_name = "BOOL", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "true", hide_possible_values = true)]
    merged_prefill: Option<bool>,

    /// Use contiguous attention in decode
    #[arg(long, help_heading = HEADING, value_name = "BOOL", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "true", hide_possible_values = true)]
    contiguous_pa: Option<bool>,

    /// The model is gated-delta-net or interleaved-sliding-window, for which vllm-gaudi's exp
    /// strategy goes beyond three times the cache
    #[arg(long, help_heading = HEADING, hide_short_help = true)]
    no_decode_clamp: bool,

    /// The Mamba model's configuration states no chunk size, so vllm-gaudi does not round queries
    #[arg(long, help_heading = HEADING, hide_short_help = true)]
    no_chunk_rounding: bool,
}

impl LimitArgs {
    /// Takes each limit from the flags, else the variables, else `recorded`, else its default.
    pub(crate) fn resolve(&self, recorded: LimitsBuilder) -> anyhow::Result<Resolved> {
        let Environment { mut settings, limits: from_variables, .. } = Environment::from_process()?;
        settings.decode_clamp = !self.no_decode_clamp;
        settings.chunk_rounding = !self.no_chunk_rounding;
        let flags = LimitsBuilder {
            max_num_seqs: self.max_num_seqs,
            max_num_batched_tokens: self.max_num_batched_tokens,
            max_model_len: self.max_model_len,
            block_size: self.block_size,
            num_blocks: self.num_blocks,
            num_speculative_tokens: self.num_speculative_tokens,
            mamba_chunk_size: self.mamba_chunk_size,
            max_num_prefill_seqs: self.max_num_prefill_seqs,
            decode_block_size: self.decode_block_size,
            sharing_factor: self.sharing_factor,
            merged_prefill: self.merged_prefill,
            contiguous_pa: self.contiguous_pa,
        };
        let stated = flags.or(from_variables).or(recorded);
        Ok(Resolved { limits: stated.build()?, settings, stated })
    }
}

/// The limits and settings in force. It displays as one line for the top of an output.
#[derive(Debug, Clone)]
pub(crate) struct Resolved {
    pub(crate) limits: Limits,
    pub(crate) settings: Settings,
    /// The limits that are not defaults.
    pub(crate) stated: LimitsBuilder,
}

impl fmt::Display for Resolved {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sizes = [
            ("--max-num-seqs", self.stated.max_num_seqs),
            ("--max-num-batched-tokens", self.stated.max_num_batched_tokens),
            ("--max-model-len", self.stated.max_model_len),
            ("--num-blocks", self.stated.num_blocks),
            ("--block-size", self.stated.block_size),
        ];
        let defaults: Vec<_> =
            sizes.iter().filter(|(_, value)| value.is_none()).map(|&(flag, _)| flag).collect();
        write!(f, "Limits: {}", self.limits)?;
        match defaults.len() {
            0 => Ok(()),
            all if all == sizes.len() => f.write_str(" (defaults; see --help)"),
            _ => write!(f, " (by default: {})", defaults.join(", ")),
        }
    }
}

fn with_default(help: &str, limit: fn(Limits) -> u32) -> String {
    format!("{help} [default: {}]", limit(Limits::default()))
}

/// A number as vLLM reads one: `k` and `m` are decimal and take a fraction, `K` and `M` are binary.
fn count(text: &str) -> anyhow::Result<u32> {
    const EXPECTED: &str = "expected a whole number below 2³², such as 32768, 32K or 32.5k";
    let text = text.trim().replace('_', "");
    let (number, suffix) = text.split_at(text.trim_end_matches(char::is_alphabetic).len());
    let value = match suffix {
        "" => return number.parse().context(EXPECTED),
        "k" => number.parse::<f64>().context(EXPECTED)? * 1e3,
        "m" => number.parse::<f64>().context(EXPECTED)? * 1e6,
        "K" => f64::from(number.parse::<u32>().context(EXPECTED)?) * 1024.0,
        "M" => f64::from(number.parse::<u32>().context(EXPECTED)?) * 1_048_576.0,
        _ => bail!(EXPECTED),
    };
    // vLLM truncates too.
    u32::try_from(value as i64).ok().context(EXPECTED)
}
