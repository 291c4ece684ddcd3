//! What is being served, as JSON and as an info series.

use std::fmt;
use std::sync::Arc;

use prometheus_client::metrics::info::Info;
use serde::{Deserialize, Serialize};

use crate::model::Model;
use crate::naming::Names;
use crate::page::Page;
use crate::{Error, Naming};

/// Facts about a served model, for [`ModelMetrics::set_metadata`](crate::ModelMetrics::set_metadata).
///
/// EasyDeL spells the last field `platfrom`. Both spellings are read.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ModelMetadata {
    /// The most rows in a batch.
    pub batch_size: u32,
    /// The most tokens in a sequence.
    pub sequence_length: u32,
    /// The type of the weights, such as `bfloat16`.
    pub dtype: String,
    /// The kind of device, such as `hpu`.
    #[serde(alias = "platfrom")]
    pub platform: String,
}

impl ModelMetadata {
    /// Reads a flat JSON object. Unknown keys are ignored.
    ///
    /// # Errors
    ///
    /// [`Error::Metadata`] if a field is missing or has the wrong type.
    pub fn from_json(json: &str) -> Result<Self, Error> {
        serde_json::from_str(json).map_err(|error| Error::Metadata { reason: error.to_string() })
    }

    /// Writes a flat JSON object, with the fields in order and spelled as `naming` has them.
    pub fn to_json(&self, naming: Naming) -> String {
        format!(
            r#"{{"batch_size":{},"sequence_length":{},"dtype":{},"{}":{}}}"#,
            self.batch_size,
            self.sequence_length,
            serde_json::Value::from(self.dtype.as_str()),
            if naming == Naming::EasyDel { "platfrom" } else { "platform" },
            serde_json::Value::from(self.platform.as_str()),
        )
    }
}

impl fmt::Display for ModelMetadata {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "batch_size: {}", self.batch_size)?;
        writeln!(f, "sequence_length: {}", self.sequence_length)?;
        writeln!(f, "dtype: {}", self.dtype)?;
        write!(f, "platform: {}", self.platform)
    }
}

pub(crate) fn write(page: &mut Page, names: Names, models: &[Arc<Model>]) -> fmt::Result {
    page.family(
        &names.family("model", "model_metadata"),
        "What is being served.",
        models.iter().filter_map(|model| {
            let metadata = model.metadata.lock().clone()?;
            let info = Info::new([
                ("batch_size", metadata.batch_size.to_string()),
                ("sequence_length", metadata.sequence_length.to_string()),
                ("dtype", metadata.dtype),
                (names.pick("platform", "platfrom"), metadata.platform),
            ]);
            Some(([names.model(&model.name)], info))
        }),
    )
}
