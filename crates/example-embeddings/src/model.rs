//! The model's tokenizer on the host, and its weights on the device.

use std::fs;
use std::path::Path;

use anyhow::{Context, Error, Result, ensure};
use safetensors::{Dtype, SafeTensors};
use snugfit::device::{ArraySpec, Buffer, Device};
use snugfit::pjrt::{Executable, Pjrt};

use crate::bert::Config;

/// Rows, and tokens in each.
pub(crate) type Shape = (u32, u32);

/// The most tokens that sentence-transformers gives this model.
pub(crate) const MAX_LENGTH: u32 = 256;

pub(crate) struct Model {
    pub device: Device<Pjrt>,
    pub config: Config,
    /// Uploaded once, and shared by the programs of every shape.
    pub weights: Vec<Buffer<Pjrt>>,
    tokenizer: tokenizers::Tokenizer,
}

impl Model {
    pub(crate) fn load(folder: &Path, device: Device<Pjrt>) -> Result<Self> {
        let config: Config = read(folder, "config.json", |json| Ok(serde_json::from_slice(json)?))?;
        let tokenizer = read(folder, "tokenizer.json", |json| {
            let mut tokenizer =
                tokenizers::Tokenizer::from_bytes(json).map_err(Error::from_boxed)?;
            tokenizer.with_padding(None).with_truncation(None).map_err(Error::from_boxed)?;
            Ok(tokenizer)
        })?;
        let weights = read(folder, "model.safetensors", |file| {
            let tensors = SafeTensors::deserialize(file)?;
            config
                .weights()
                .iter()
                .map(|(name, dims)| upload(&device, &tensors, name, dims))
                .collect()
        })?;
        Ok(Self { device, config, weights, tokenizer })
    }

    /// Token ids for each text. As in sentence-transformers, a long text is cut to `max_length`.
    pub(crate) fn tokenize(&self, texts: &[String], max_length: u32) -> Result<Vec<Vec<u32>>> {
        let texts: Vec<&str> = texts.iter().map(String::as_str).collect();
        let encoded = self.tokenizer.encode_batch_fast(texts, true).map_err(Error::from_boxed)?;
        let mut rows: Vec<_> = encoded.iter().map(|text| text.get_ids().to_vec()).collect();
        let mut cut = 0;
        for row in rows.iter_mut().filter(|row| row.len() > max_length as usize) {
            // The closing token stays.
            row.drain(max_length as usize - 1..row.len() - 1);
            cut += 1;
        }
        if cut > 0 {
            eprintln!("Cut {cut} of {} texts to {max_length} tokens", rows.len());
        }
        Ok(rows)
    }

    pub(crate) fn compile(&self, (batch, length): Shape) -> Result<Executable> {
        Ok(Executable::compile(&self.device, self.config.program(batch as usize, length as usize))?)
    }
}

fn read<T>(folder: &Path, file: &str, parse: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
    let path = folder.join(file);
    let parsed = fs::read(&path).map_err(Error::from).and_then(|bytes| parse(&bytes));
    parsed.with_context(|| format!("cannot load {}", path.display()))
}

fn upload(
    device: &Device<Pjrt>,
    tensors: &SafeTensors<'_>,
    name: &str,
    dims: &[usize],
) -> Result<Buffer<Pjrt>> {
    let tensor = tensors.tensor(name)?;
    let (dtype, found) = (tensor.dtype(), tensor.shape());
    ensure!((dtype, found) == (Dtype::F32, dims), "{name} is {dtype}{found:?}, not F32{dims:?}");
    let spec = ArraySpec::of::<f32>(dims)?;
    let mut staging = device.staging(spec.bytes())?;
    staging.write_bytes(spec)?.copy_from_slice(tensor.data());
    Ok(device.upload(&mut staging)?)
}
