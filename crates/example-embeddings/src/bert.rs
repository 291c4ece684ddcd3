//! A BERT encoder with mean pooling, as a StableHLO program for one shape.

use std::collections::HashMap;
use std::f32::consts::FRAC_1_SQRT_2;

use serde::Deserialize;

use crate::stablehlo::{Function, Value};

/// The part of a model's `config.json` that its program depends on.
#[derive(Deserialize)]
pub(crate) struct Config {
    pub hidden_size: usize,
    intermediate_size: usize,
    num_attention_heads: std::num::NonZeroUsize,
    num_hidden_layers: usize,
    vocab_size: usize,
    type_vocab_size: usize,
    max_position_embeddings: usize,
    layer_norm_eps: f32,
    // Other models have weights of the same names, and would give wrong numbers.
    #[serde(rename = "model_type")]
    _architecture: Architecture,
    #[serde(rename = "hidden_act")]
    _activation: Activation,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Architecture {
    Bert,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Activation {
    Gelu,
}

impl Config {
    /// The name and dimensions of each weight, in the order in which a program takes them.
    pub(crate) fn weights(&self) -> Vec<(String, Vec<usize>)> {
        let (hidden, inner) = (self.hidden_size, self.intermediate_size);
        let tables = [
            ("word", self.vocab_size),
            ("position", self.max_position_embeddings),
            ("token_type", self.type_vocab_size),
        ];
        let mut weights = Vec::from(tables.map(|(table, rows)| {
            (format!("embeddings.{table}_embeddings.weight"), vec![rows, hidden])
        }));
        let mut with_bias = |name: &str, dims: &[usize]| {
            weights.push((format!("{name}.weight"), dims.to_vec()));
            weights.push((format!("{name}.bias"), dims[..1].to_vec()));
        };
        with_bias("embeddings.LayerNorm", &[hidden]);
        for layer in 0..self.num_hidden_layers {
            for (name, dims) in [
                ("attention.self.query", &[hidden, hidden][..]),
                ("attention.self.key", &[hidden, hidden]),
                ("attention.self.value", &[hidden, hidden]),
                ("attention.output.dense", &[hidden, hidden]),
                ("attention.output.LayerNorm", &[hidden]),
                ("intermediate.dense", &[inner, hidden]),
                ("output.dense", &[hidden, inner]),
                ("output.LayerNorm", &[hidden]),
            ] {
                with_bias(&format!("encoder.layer.{layer}.{name}"), dims);
            }
        }
        weights
    }

    /// A program from token ids, their mask and the weights to one unit vector for each row.
    pub(crate) fn program(&self, batch: usize, length: usize) -> String {
        let function = Function::default();
        let tokens = function.argument("ui32", &[batch, length]);
        let mask = function.argument("f32", &[batch, length]);
        let weights = (self.weights().into_iter())
            .map(|(name, dims)| (name, function.argument("f32", &dims)))
            .collect();
        let encoder = Encoder { config: self, weights, mask };

        let layers = (0..self.num_hidden_layers).map(|layer| format!("encoder.layer.{layer}"));
        let states = layers.fold(encoder.look_up(&tokens), |x, layer| encoder.layer(&layer, &x));
        function.returning(&encoder.pool(&states))
    }
}

/// States have the axes batch, token and feature.
struct Encoder<'f> {
    config: &'f Config,
    weights: HashMap<String, Value<'f>>,
    /// 1 for a real token and 0 for padding.
    mask: Value<'f>,
}

impl<'f> Encoder<'f> {
    fn look_up(&self, tokens: &Value<'f>) -> Value<'f> {
        let table = |name: &str| &self.weights[&format!("embeddings.{name}_embeddings.weight")];
        let first_segment = table("token_type").first_rows(1).reshape(&[self.config.hidden_size]);
        let sum = (table("word").rows_at(tokens))
            .with_along("add", &first_segment, &[2])
            .with_along("add", &table("position").first_rows(tokens.dims()[1]), &[1, 2]);
        self.normalise("embeddings.LayerNorm", &sum)
    }

    fn layer(&self, layer: &str, x: &Value<'f>) -> Value<'f> {
        let attended = self.attend(&format!("{layer}.attention.self"), x);
        let x = self.add_and_normalise(&format!("{layer}.attention.output"), &attended, x);
        let inner = gelu(&self.linear(&format!("{layer}.intermediate.dense"), &x));
        self.add_and_normalise(&format!("{layer}.output"), &inner, &x)
    }

    fn attend(&self, name: &str, x: &Value<'f>) -> Value<'f> {
        let heads = self.config.num_attention_heads.get();
        let width = self.config.hidden_size / heads;
        let [queries, keys, values] = ["query", "key", "value"].map(|part| {
            self.linear(&format!("{name}.{part}"), x)
                .reshape(&[x.dims()[0], x.dims()[1], heads, width])
                .transpose(&[0, 2, 1, 3])
        });
        // This keeps padding from changing the result: no token attends to it.
        let penalty = self.mask.with_scalar("subtract", 1.0).with_scalar("multiply", 1e9);
        let scores = (queries.dot(&keys, &[0, 1], [3, 3]))
            .with_scalar("divide", (width as f32).sqrt())
            .with_along("add", &penalty, &[0, 3]);
        softmax(&scores).dot(&values, &[0, 1], [3, 2]).transpose(&[0, 2, 1, 3]).reshape(x.dims())
    }

    fn add_and_normalise(&self, name: &str, x: &Value<'f>, residual: &Value<'f>) -> Value<'f> {
        let sum = self.linear(&format!("{name}.dense"), x).with("add", residual);
        self.normalise(&format!("{name}.LayerNorm"), &sum)
    }

    fn linear(&self, name: &str, x: &Value<'f>) -> Value<'f> {
        let [weight, bias] = self.weight_and_bias(name);
        x.dot(weight, &[], [2, 1]).with_along("add", bias, &[2])
    }

    fn normalise(&self, name: &str, x: &Value<'f>) -> Value<'f> {
        let [weight, bias] = self.weight_and_bias(name);
        let mean = |x: &Value<'f>| x.sum(2).with_scalar("divide", self.config.hidden_size as f32);
        let centred = x.with_along("subtract", &mean(x), &[0, 1]);
        let variance = mean(&centred.with("multiply", &centred));
        let scale = variance.with_scalar("add", self.config.layer_norm_eps).map("stablehlo.rsqrt");
        (centred.with_along("multiply", &scale, &[0, 1]))
            .with_along("multiply", weight, &[2])
            .with_along("add", bias, &[2])
    }

    /// The mean of the real tokens' states, scaled to length 1. A row of padding gives zeros.
    fn pool(&self, states: &Value<'f>) -> Value<'f> {
        let sum = states.with_along("multiply", &self.mask, &[0, 1]).sum(1);
        let norm = sum.with("multiply", &sum).sum(1).map("stablehlo.sqrt");
        sum.with_along("divide", &norm.with_scalar("maximum", 1e-12), &[0])
    }

    fn weight_and_bias(&self, name: &str) -> [&Value<'f>; 2] {
        ["weight", "bias"].map(|part| &self.weights[&format!("{name}.{part}")])
    }
}

/// Over the last of four axes.
fn softmax<'f>(x: &Value<'f>) -> Value<'f> {
    let powers = x.with_along("subtract", &x.max(3), &[0, 1, 2]).map("stablehlo.exponential");
    powers.with_along("divide", &powers.sum(3), &[0, 1, 2])
}

fn gelu<'f>(x: &Value<'f>) -> Value<'f> {
    let erf = x.with_scalar("multiply", FRAC_1_SQRT_2).map("chlo.erf");
    erf.with_scalar("add", 1.0).with("multiply", x).with_scalar("multiply", 0.5)
}
