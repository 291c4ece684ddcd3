//! The engines that pad one number at a time: their default sizes and their flags.

use std::collections::BTreeMap;
use std::{fmt, iter};

use snugfit_bucketing::{Ladder, Limits};

use super::rule::Fit;
use super::{Axis, Rule};

/// An engine whose buckets are ladders, with the generation of its flags where that matters.
///
/// Lists and flags follow each engine's source. None has been run through the engine itself.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Engine {
    /// vLLM's CUDA graphs, with one list for every step (0.20 to 0.36).
    Vllm,
    /// vLLM's CUDA graphs, with separate prefill and decode lists (0.36).
    VllmSplit,
    /// SGLang 1.0.
    Sglang,
    /// SGLang 0.5.
    SglangLegacy,
    /// TensorRT-LLM, with graph padding turned on.
    TensorRtLlm,
    /// vLLM on TPU, without data parallelism.
    Tpu,
    /// AWS Neuron's NxD Inference through vLLM, with bucketing on and prefix caching off.
    Neuron,
}

/// vLLM captures no larger graph unless it is told to.
const VLLM_CAP: u32 = 512;
const TPU_SMALLEST: u32 = 16;
const NEURON_SMALLEST: u32 = 128;

impl Engine {
    /// Every engine.
    pub const ALL: [Self; 7] = [
        Self::Vllm,
        Self::VllmSplit,
        Self::Sglang,
        Self::SglangLegacy,
        Self::TensorRtLlm,
        Self::Tpu,
        Self::Neuron,
    ];

    /// One rule for each of the engine's lists, under valid limits.
    pub fn rules(self, limits: &Limits) -> Vec<Rule> {
        let (budget, seqs) = (limits.max_num_batched_tokens, limits.max_num_seqs);
        let drafted = limits.tokens_per_decode();
        match self {
            Self::Vllm => vec![Rule::new(Axis::StepTokens, budget, vllm_tokens(limits))],
            Self::VllmSplit => {
                let requests = vllm_tokens(limits).map(|size| size.div_ceil(drafted).min(seqs));
                vec![
                    Rule::new(Axis::MixedTokens, budget, vllm_tokens(limits)),
                    Rule::new(Axis::DecodeRequests, seqs, requests),
                ]
            }
            Self::Sglang | Self::SglangLegacy => {
                let current = self == Self::Sglang;
                let strides =
                    [(32, 4), (256, 16), (512, 32), (1024, 64), (4096, 256), (budget, 512)];
                let prefill = Rule::new(Axis::PrefillTokens, budget, stepped(strides, budget));
                let requests = sglang_requests(seqs, drafted > 1).chain(current.then_some(seqs));
                vec![
                    Rule { fit: if current { Fit::AtMostDouble } else { Fit::RoundUp }, ..prefill },
                    Rule::new(Axis::DecodeRequests, seqs, requests),
                ]
            }
            Self::TensorRtLlm => {
                let sizes = stepped([(2, 1), (4, 2), (128, 8), (seqs, 64)], seqs).chain([seqs]);
                vec![Rule::new(Axis::DecodeRequests, seqs, sizes)]
            }
            Self::Tpu => {
                let largest = tpu_largest(limits);
                let sizes = doubling(TPU_SMALLEST).take_while(|&size| size <= largest);
                let rule = Rule::new(Axis::StepTokens, budget, sizes);
                vec![Rule { alignment: TPU_SMALLEST, imposed: Some(largest), ..rule }]
            }
            Self::Neuron => {
                let top = limits.max_model_len;
                let below = 1 << f64::from(top).log2().round() as u32;
                let sizes = || doubling(NEURON_SMALLEST).take_while(|&s| s < below).chain([top]);
                let rule = |axis, margin| Rule {
                    alignment: NEURON_SMALLEST,
                    fit: Fit::Strict { margin },
                    ..Rule::new(axis, top, sizes())
                };
                vec![
                    rule(Axis::PromptLength, 0),
                    rule(Axis::SequenceLength, limits.num_speculative_tokens),
                ]
            }
        }
    }

    /// The lines that make the engine use these ladders: shell words, or YAML for TensorRT-LLM.
    ///
    /// An axis without a ladder keeps the engine's default, so the text can be empty.
    pub fn settings(self, limits: &Limits, ladders: &BTreeMap<Axis, Ladder>) -> String {
        let flags = |flags: &[(Axis, &str)]| {
            let flag = |(axis, flag): &(_, _)| {
                Some(format!("{flag} {}", join(ladders.get(axis)?.sizes(), " ")))
            };
            flags.iter().filter_map(flag).collect::<Vec<_>>().join(" ")
        };
        let members = |keys: &[(Axis, &str)]| {
            let member = |(axis, key): &(_, _)| {
                Some(format!("\"{key}\":[{}]", join(ladders.get(axis)?.sizes(), ",")))
            };
            keys.iter().filter_map(member).collect::<Vec<_>>()
        };
        let line = match self {
            Self::Vllm => flags(&[(Axis::StepTokens, "--cudagraph-capture-sizes")]),
            Self::VllmSplit if ladders.is_empty() => String::new(),
            Self::VllmSplit => {
                let lists = members(&[
                    (Axis::MixedTokens, "prefill_cudagraph_capture_token_sizes"),
                    (Axis::DecodeRequests, "decode_cudagraph_capture_request_sizes"),
                ]);
                format!("--compilation-config '{{{}}}'", lists.join(","))
            }
            Self::Sglang => flags(&[
                (Axis::PrefillTokens, "--cuda-graph-bs-prefill"),
                (Axis::DecodeRequests, "--cuda-graph-bs-decode"),
            ]),
            Self::SglangLegacy => {
                let lists = flags(&[
                    (Axis::PrefillTokens, "--piecewise-cuda-graph-tokens"),
                    (Axis::DecodeRequests, "--cuda-graph-bs"),
                ]);
                format!("--enable-piecewise-cuda-graph {lists}").trim_end().to_owned()
            }
            Self::TensorRtLlm => {
                let sizes = match ladders.get(&Axis::DecodeRequests) {
                    Some(ladder) => format!("batch_sizes: [{}]", join(ladder.sizes(), ", ")),
                    None => format!("max_batch_size: {}", limits.max_num_seqs),
                };
                format!("cuda_graph_config:\n  enable_padding: true\n  {sizes}")
            }
            Self::Tpu => ladders.get(&Axis::StepTokens).map_or_else(String::new, |ladder| {
                // The listed sizes are added to the engine's own, duplicates and all. Raising its
                // smallest size to its largest leaves only that one.
                let largest = tpu_largest(limits);
                let added = ladder.sizes().strip_suffix(&[largest]).unwrap_or(ladder.sizes());
                format!(
                    "export MIN_TOKEN_BUCKET={largest}\n\
                     --additional-config '{{\"compilation_sizes\":[{}]}}'",
                    join(added, ",")
                )
            }),
            Self::Neuron => {
                let mut config = members(&[
                    (Axis::PromptLength, "context_encoding_buckets"),
                    (Axis::SequenceLength, "token_generation_buckets"),
                ]);
                config.insert(0, "\"enable_bucketing\":true".to_owned());
                let config = config.join(",");
                format!("--additional-config '{{\"override_neuron_config\":{{{config}}}}}'")
            }
        };
        if line.is_empty() { line } else { line + "\n" }
    }

    /// Where [`settings`](Self::settings) go, as the start of a sentence that ends in a colon.
    pub const fn instructions(self) -> &'static str {
        match self {
            Self::Vllm | Self::VllmSplit | Self::Neuron => "Add to `vllm serve`",
            Self::Sglang | Self::SglangLegacy => "Add to `python -m sglang.launch_server`",
            Self::TensorRtLlm => "Put in the file given to `trtllm-serve --extra_llm_api_options`",
            Self::Tpu => "Set the variable and add the flag to `vllm serve`",
        }
    }
}

impl fmt::Display for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Vllm | Self::VllmSplit => "vLLM",
            Self::Sglang | Self::SglangLegacy => "SGLang",
            Self::TensorRtLlm => "TensorRT-LLM",
            Self::Tpu => "vLLM on TPU",
            Self::Neuron => "Neuron",
        })
    }
}

fn vllm_tokens(limits: &Limits) -> impl Iterator<Item = u32> {
    let budget = limits.max_num_batched_tokens;
    let full_batch = limits.max_num_seqs.saturating_mul(limits.tokens_per_decode());
    let cap = full_batch.saturating_mul(2).min(VLLM_CAP).min(budget);
    let limits = [budget, full_batch].into_iter().filter(move |&size| size <= cap);
    stepped([(2, 1), (4, 2), (256, 8), (cap, 16)], cap).chain(limits)
}

fn sglang_requests(seqs: u32, speculative: bool) -> impl Iterator<Item = u32> {
    let strides = if speculative {
        [(8, 1), (32, 2), (64, 4), (256, 8), (seqs, 16)]
    } else {
        [(2, 1), (16, 4), (256, 8), (512, 16), (seqs, 32)]
    };
    // With speculation the list goes from 32 straight to 40.
    stepped(strides, seqs).filter(|&size| size != 36)
}

fn tpu_largest(limits: &Limits) -> u32 {
    limits.max_num_batched_tokens.max(TPU_SMALLEST).checked_next_power_of_two().unwrap_or(u32::MAX)
}

/// For each `(end, stride)`, the multiples of the stride after the previous end; none above `top`.
fn stepped<const N: usize>(strides: [(u32, u32); N], top: u32) -> impl Iterator<Item = u32> {
    let starts = iter::once(0).chain(strides.map(|(end, _)| end));
    starts.zip(strides).flat_map(move |(start, (end, stride))| {
        (start / stride + 1..=end.min(top) / stride).map(move |multiple| multiple * stride)
    })
}

pub(super) fn doubling(first: u32) -> impl Iterator<Item = u32> {
    iter::successors(Some(first), |size| size.checked_mul(2))
}

fn join(sizes: &[u32], separator: &str) -> String {
    sizes.iter().map(u32::to_string).collect::<Vec<_>>().join(separator)
}
