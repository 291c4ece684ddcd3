//! Derives a cost model from a transformer's dimensions and a card's data sheet.

use std::num::NonZeroU32;

use serde_json::Value;

use super::{BucketCost, CostError, CostModel, StepCost};

/// Shares of the data sheet's peaks that real kernels reach. With them, an 8B model on a Gaudi 2
/// lands near the default cost model.
const BANDWIDTH_SHARE: f64 = 0.8;
const MATRIX_SHARE: f64 = 0.65;
const ATTENTION_SHARE: f64 = 0.35;

/// The two peak figures of an accelerator that bound a step's time.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Card {
    /// Dense 16-bit matrix throughput, in 10¹² operations a second.
    pub teraflops: f64,
    /// Memory bandwidth, in 10¹² bytes a second.
    pub terabytes_per_second: f64,
}

impl Card {
    /// Some cards by name, with their vendors' peak figures.
    pub const KNOWN: [(&str, Self); 5] = [
        ("gaudi2", Self { teraflops: 432.0, terabytes_per_second: 2.45 }),
        ("gaudi3", Self { teraflops: 1835.0, terabytes_per_second: 3.7 }),
        ("a100", Self { teraflops: 312.0, terabytes_per_second: 2.04 }),
        ("h100", Self { teraflops: 989.0, terabytes_per_second: 3.35 }),
        ("h200", Self { teraflops: 989.0, terabytes_per_second: 4.8 }),
    ];
}

/// What a step's time needs to know of a transformer.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Architecture {
    /// Parameters that a step reads. That is every expert: a few dozen tokens reach nearly all.
    pub read_parameters: f64,
    /// Parameters that multiply each token: only the experts that it is routed to.
    pub active_parameters: f64,
    /// Bits for each weight.
    pub weight_bits: u32,
    /// Bits for each cached value.
    pub cache_bits: u32,
    hidden_size: f64,
    operations_per_pair: f64,
    cache_heads: f64,
    cached_values_per_head: f64,
}

impl Architecture {
    /// Reads the text of a Hugging Face `config.json`.
    ///
    /// It understands grouped-query and latent attention, mixtures of experts, layers without a
    /// cache, the language model nested in a multimodal one, the data type and quantisation.
    ///
    /// # Errors
    ///
    /// If the text is not JSON or lacks a dimension.
    pub fn from_config(json: &str) -> Result<Self, CostError> {
        let root: Value =
            serde_json::from_str(json).map_err(|error| CostError::Json(error.to_string()))?;
        let nested = ["text_config", "llm_config", "language_config"].map(|key| &root[key]);
        let config = Config(nested.into_iter().find(|value| value.is_object()).unwrap_or(&root));

        let hidden_size = config.require(&["hidden_size", "n_embd", "d_model"])?;
        let layers = config.require(&["num_hidden_layers", "n_layer", "num_layers"])?;
        let attention = Attention::of(config, hidden_size)?;
        let cache_layers = config.0["layer_types"].as_array().map_or(layers, |kinds| {
            let cached = |kind: &&str| kind.contains("attention") && !kind.contains("linear");
            kinds.iter().filter_map(Value::as_str).filter(cached).count() as f64
        });
        let [read, active] = feed_forward_parameters(config, hidden_size, layers)?
            .map(|parameters| parameters + layers * attention.parameters);
        let output_head = hidden_size * config.get(&["vocab_size"]).unwrap_or(0.0);
        let either = |read: fn(&Value) -> Option<u32>| read(config.0).or_else(|| read(&root));
        let bits = either(data_type_bits).unwrap_or(16);
        Ok(Self {
            read_parameters: read + output_head,
            active_parameters: active,
            weight_bits: either(quantised_bits).unwrap_or(bits),
            cache_bits: bits,
            hidden_size,
            operations_per_pair: cache_layers * attention.operations_per_pair,
            cache_heads: attention.cache_heads,
            cached_values_per_head: cache_layers * attention.cached_values_per_head,
        })
    }
}

impl CostModel {
    /// A roofline estimate for `model` split over `tensor_parallel` cards.
    ///
    /// A step reads its share of the weights and of the cache at 80% of the card's bandwidth,
    /// multiplies at 65% of its peak and attends at 35%. Traffic between cards is left out.
    ///
    /// # Errors
    ///
    /// If a figure of the card is not positive.
    pub fn derive(
        name: impl Into<String>,
        model: &Architecture,
        card: Card,
        tensor_parallel: NonZeroU32,
    ) -> Result<Self, CostError> {
        if ![card.teraflops, card.terabytes_per_second].iter().all(|&x| x.is_normal() && x > 0.0) {
            return Err(CostError::Card(card));
        }
        let cards = f64::from(tensor_parallel.get());
        let bytes_per_micro = card.terabytes_per_second * 1e6 * BANDWIDTH_SHARE;
        let operations_per_micro = card.teraflops * 1e6 * cards;
        let weight_bytes = model.read_parameters * f64::from(model.weight_bits) / 8.0 / cards;
        // With fewer cache heads than cards, each card keeps a copy of a whole head.
        let cached_values = (model.cache_heads / cards).ceil() * model.cached_values_per_head;

        let prompt = StepCost {
            base: weight_bytes / bytes_per_micro,
            per_token: 2.0 * model.active_parameters / (operations_per_micro * MATRIX_SHARE),
            per_attention: model.operations_per_pair / (operations_per_micro * ATTENTION_SHARE),
        };
        let per_attention = cached_values * f64::from(model.cache_bits) / 8.0 / bytes_per_micro;
        let derived = Self::new(name, prompt, StepCost { per_attention, ..prompt })?;
        let graph = BucketCost { per_token: 2.0 * model.hidden_size, ..derived.graph_bytes };
        derived.with_graph_bytes(graph)
    }
}

/// A model's section of `config.json`. Families spell the same dimension in several ways.
#[derive(Clone, Copy)]
struct Config<'a>(&'a Value);

impl Config<'_> {
    fn get(self, spellings: &[&str]) -> Option<f64> {
        spellings.iter().find_map(|&key| self.0[key].as_f64().filter(|&value| value >= 1.0))
    }

    fn require(self, spellings: &[&'static str]) -> Result<f64, CostError> {
        self.get(spellings).ok_or(CostError::Dimension(spellings[0]))
    }
}

/// One layer's attention.
struct Attention {
    parameters: f64,
    operations_per_pair: f64,
    cache_heads: f64,
    cached_values_per_head: f64,
}

impl Attention {
    fn of(config: Config<'_>, hidden: f64) -> Result<Self, CostError> {
        let heads = config.require(&["num_attention_heads", "n_head"])?;
        if let Some(latent) = config.get(&["kv_lora_rank"]) {
            return Self::latent(config, hidden, heads, latent);
        }
        let width = config.get(&["head_dim"]).unwrap_or(hidden / heads);
        let ungrouped = if config.0["multi_query"] == true { 1.0 } else { heads };
        let cache_heads = config.get(&["num_key_value_heads"]).unwrap_or(ungrouped);
        Ok(Self {
            parameters: 2.0 * hidden * width * (heads + cache_heads),
            operations_per_pair: 4.0 * heads * width,
            cache_heads,
            cached_values_per_head: 2.0 * width,
        })
    }

    /// Multi-head latent attention caches one compressed vector for all heads.
    fn latent(config: Config<'_>, hidden: f64, heads: f64, latent: f64) -> Result<Self, CostError> {
        let rotary = config.require(&["qk_rope_head_dim"])?;
        let plain = config.require(&["qk_nope_head_dim"])?;
        let value = config.require(&["v_head_dim"])?;
        let queries = heads * (plain + rotary);
        let to_queries =
            config.get(&["q_lora_rank"]).map_or(hidden * queries, |rank| rank * (hidden + queries));
        let to_cache = hidden * (latent + rotary);
        let from_cache = latent * heads * (plain + value);
        Ok(Self {
            parameters: to_queries + to_cache + from_cache + heads * value * hidden,
            operations_per_pair: 2.0 * (queries + heads * value),
            cache_heads: 1.0,
            cached_values_per_head: latent + rotary,
        })
    }
}

/// The feed-forward parameters of all layers: those that a step reads, and those that a token uses.
fn feed_forward_parameters(
    config: Config<'_>,
    hidden: f64,
    layers: f64,
) -> Result<[f64; 2], CostError> {
    let activation = ["hidden_act", "activation_function"].map(|key| config.0[key].as_str());
    let ungated = activation.iter().any(|name| matches!(name, Some("gelu" | "gelu_new" | "relu")));
    let per_width = hidden * if ungated { 2.0 } else { 3.0 };
    let width = config.get(&["intermediate_size", "n_inner", "ffn_dim"]).unwrap_or(4.0 * hidden);

    let Some(experts) = config.get(&["num_local_experts", "num_experts", "n_routed_experts"])
    else {
        return Ok([layers * per_width * width; 2]);
    };
    let routed = config.require(&["num_experts_per_tok", "experts_per_token", "moe_topk"])?;
    let expert_width = config.get(&["moe_intermediate_size"]).unwrap_or(width);
    let shared_width = config
        .get(&["shared_expert_intermediate_size"])
        .or_else(|| Some(config.get(&["n_shared_experts"])? * expert_width))
        .unwrap_or(0.0);
    let dense_layers = config.get(&["first_k_dense_replace"]).unwrap_or(0.0).min(layers);
    Ok([experts, routed].map(|used| {
        let sparse_width = used * expert_width + shared_width;
        per_width * (dense_layers * width + (layers - dense_layers) * sparse_width)
    }))
}

fn data_type_bits(config: &Value) -> Option<u32> {
    match config["dtype"].as_str().or_else(|| config["torch_dtype"].as_str())? {
        "float32" => Some(32),
        name if name.starts_with("float8") => Some(8),
        _ => Some(16),
    }
}

fn quantised_bits(config: &Value) -> Option<u32> {
    let quantisation = &config["quantization_config"];
    let stated =
        [&quantisation["bits"], &quantisation["config_groups"]["group_0"]["weights"]["num_bits"]];
    if let Some(bits) = stated.into_iter().find_map(Value::as_u64) {
        return u32::try_from(bits).ok();
    }
    match quantisation["quant_method"].as_str()? {
        "bitsandbytes" if quantisation["load_in_4bit"] == true => Some(4),
        "mxfp4" => Some(4),
        "fp8" | "fbgemm_fp8" | "bitsandbytes" => Some(8),
        _ => None,
    }
}
