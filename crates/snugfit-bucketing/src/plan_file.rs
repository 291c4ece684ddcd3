//! The stored form of a plan, which a runtime loads without the planner.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

use crate::{BucketSet, Ladder, Limits, Plan};

/// A plan with the limits that it was made for: what `snugfit plan --format json` prints.
///
/// It works with any serde format. The stored form has a version, later releases will read it,
/// and fields that this release does not know are ignored.
///
/// ```
/// use snugfit_bucketing::{Phase, PlanFile, Shape};
///
/// let json = r#"{"version": 1, "limits": {"max_num_seqs": 8}, "decode": [[8, 1, 512]]}"#;
/// let file: PlanFile = serde_json::from_str(json)?;
/// let bucket = file.plan.first_fit(Phase::Decode, Shape::new(3, 1, 40));
/// assert_eq!(bucket, Some(Shape::new(8, 1, 512)));
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct PlanFile {
    /// The limits that the plan was made for.
    pub limits: Limits,
    /// The name of the cost model that it was fitted under.
    pub cost_model: Option<String>,
    /// The buckets. An encoder's grid is a set of prompt buckets with no blocks.
    pub plan: Plan,
    /// For an engine that pads one number at a time, its sizes by the name of that number.
    pub ladders: BTreeMap<String, Ladder>,
}

impl PlanFile {
    /// The version that this release writes.
    pub const VERSION: u32 = 1;

    /// A file of this plan, with no cost model and no ladders.
    pub fn new(limits: Limits, plan: Plan) -> Self {
        Self { limits, cost_model: None, plan, ladders: BTreeMap::new() }
    }
}

/// Its field names are a public format.
#[derive(Serialize, Deserialize)]
#[serde(expecting = "a plan written by `snugfit plan --format json`")]
struct Stored {
    #[serde(deserialize_with = "known_version")]
    version: u32,
    limits: Limits,
    #[serde(default)]
    cost_model: Option<String>,
    #[serde(default)]
    prompt: BucketSet,
    #[serde(default)]
    decode: BucketSet,
    #[serde(default)]
    ladders: BTreeMap<String, Ladder>,
}

/// Checked as it is read, so that a later format is refused for its version, not for its fields.
fn known_version<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u32, D::Error> {
    match u32::deserialize(deserializer)? {
        PlanFile::VERSION => Ok(PlanFile::VERSION),
        other => Err(D::Error::custom(format_args!(
            "plan version {other} is not known; this release reads version {}",
            PlanFile::VERSION
        ))),
    }
}

impl Serialize for PlanFile {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { limits, cost_model, plan: Plan { prompt, decode }, ladders } = self.clone();
        Stored { version: Self::VERSION, limits, cost_model, prompt, decode, ladders }
            .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for PlanFile {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Stored { limits, cost_model, prompt, decode, ladders, .. } =
            Stored::deserialize(deserializer)?;
        limits.validate().map_err(D::Error::custom)?;
        Ok(Self { limits, cost_model, plan: Plan { prompt, decode }, ladders })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Shape;

    const FIRST_RELEASE: &str = r#"{"version":1,"limits":{"max_num_seqs":8,
        "max_num_batched_tokens":512,"max_model_len":1024,"block_size":128,"num_blocks":64,
        "num_speculative_tokens":0,"mamba_chunk_size":0,"max_num_prefill_seqs":1,
        "decode_block_size":64,"sharing_factor":3,"merged_prefill":false,"contiguous_pa":true},
        "cost_model":"default-8b","prompt":[[1,512,8]],"decode":[[8,1,64]],
        "ladders":{"step_tokens":[8,512]},"comparison":[]}"#;

    #[test]
    fn a_plan_stored_by_the_first_release_still_opens() {
        let file: PlanFile = serde_json::from_str(FIRST_RELEASE).unwrap();
        assert_eq!(file.plan, Plan::new([Shape::new(1, 512, 8)], [Shape::new(8, 1, 64)]));
        assert_eq!((file.limits.max_model_len, file.limits.contiguous_pa), (1024, true));
        assert_eq!(file.cost_model.as_deref(), Some("default-8b"));
        assert_eq!(file.ladders["step_tokens"].sizes(), [8, 512]);
        let written = serde_json::to_string(&file).unwrap();
        assert_eq!(serde_json::from_str::<PlanFile>(&written).unwrap(), file);
    }

    #[test]
    fn later_versions_and_impossible_limits_are_refused() {
        let error = |json: &str| serde_json::from_str::<PlanFile>(json).unwrap_err().to_string();
        assert!(error(r#"{"version":2,"limits":"elsewhere"}"#).contains("plan version 2"));
        assert!(error(r#"{"version":1,"limits":{"block_size":0}}"#).contains("block_size is 0"));
    }
}
