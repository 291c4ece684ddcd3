//! The stored form of a cost model. Its field names are a public format.

use serde::{Deserialize, Serialize};

use super::{BucketCost, CostError, CostModel, StepCost};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub(super) struct File {
    version: u32,
    name: String,
    prompt_micros: Step,
    decode_micros: Step,
    compile_seconds: Bucket,
    graph_bytes: Bucket,
}

#[derive(Serialize, Deserialize)]
struct Step {
    base: f64,
    per_token: f64,
    per_attention: f64,
}

#[derive(Serialize, Deserialize)]
struct Bucket {
    base: f64,
    per_token: f64,
}

impl From<CostModel> for File {
    fn from(model: CostModel) -> Self {
        let step =
            |StepCost { base, per_token, per_attention }| Step { base, per_token, per_attention };
        let bucket = |BucketCost { base, per_token }| Bucket { base, per_token };
        Self {
            version: VERSION,
            name: model.name,
            prompt_micros: step(model.prompt),
            decode_micros: step(model.decode),
            compile_seconds: bucket(model.compile_seconds),
            graph_bytes: bucket(model.graph_bytes),
        }
    }
}

impl TryFrom<File> for CostModel {
    type Error = CostError;

    fn try_from(file: File) -> Result<Self, CostError> {
        if file.version != VERSION {
            return Err(CostError::Version(file.version));
        }
        let step =
            |Step { base, per_token, per_attention }| StepCost { base, per_token, per_attention };
        let bucket = |Bucket { base, per_token }| BucketCost { base, per_token };
        Self::new(file.name, step(file.prompt_micros), step(file.decode_micros))?
            .with_compile_seconds(bucket(file.compile_seconds))?
            .with_graph_bytes(bucket(file.graph_bytes))
    }
}
