//! The ladder of a vision encoder.

use super::{Environment, SettingsError, environment::integer};
use crate::Ladder;

const VARIABLE: &str = "VLLM_MULTIMODAL_BUCKETS";

const IMAGES: &[u32] = &[1, 2, 4, 8];
const QWEN: &[u32] = &[1600, 3136, 4096, 6400, 7744, 9216, 12544];
const PIXTRAL: &[u32] =
    &[512, 1024, 2048, 3072, 4096, 5120, 6144, 7168, 8192, 9216, 10240, 11264, 12288, 131_076];

/// Sizes in patches, by the letters and digits of a model type. The first match wins.
const PATCHES: [(&str, &[u32]); 11] = [
    ("ovis25", &[784, 1600, 3136, 4096, 6400, 7744, 9216, 12544]),
    ("ovis", &[1600, 3136, 4096, 6400]),
    ("qwen25vl", QWEN),
    ("qwen3vl", &[196, 256, 441, 480, 576, 900, 1156]),
    ("ernie45moevl", QWEN),
    ("pixtral", PIXTRAL),
    ("mistral3", PIXTRAL),
    ("deepseekocr", &[1600, 2048, 3072, 6144, 8192, 131_076]),
    ("qwen35", &[]),
    ("kimik25", &[]),
    ("gemma4", &[]),
];

impl Environment {
    /// The sizes that `VLLM_MULTIMODAL_BUCKETS` lists, or else vllm-gaudi's for this Hugging Face
    /// `model_type`. They count patches for the models that it knows, and images for Gemma 3 and
    /// the rest. `None` if images are not bucketed.
    ///
    /// # Errors
    ///
    /// If the variable is neither `None` nor a list of positive integers.
    pub fn multimodal_ladder(&self, model_type: &str) -> Result<Option<Ladder>, SettingsError> {
        match self.multimodal_buckets.as_deref().map(str::trim) {
            Some("None") => Ok(None),
            None | Some("") => {
                let mut name = model_type.to_ascii_lowercase();
                name.retain(|letter| letter.is_ascii_alphanumeric());
                let known = PATCHES.iter().find(|(key, _)| name.contains(key));
                Ok(Ladder::new(known.map_or(IMAGES, |(_, sizes)| sizes).iter().copied()).ok())
            }
            Some(list) => {
                let sizes: Result<Vec<_>, _> =
                    list.split(',').map(|s| integer(VARIABLE, s)).collect();
                let expected = "positive whole numbers between commas, or None";
                let ladder = sizes.ok().and_then(|sizes| Ladder::new(sizes).ok());
                ladder.map(Some).ok_or_else(|| SettingsError::bad_value(VARIABLE, list, expected))
            }
        }
    }
}
