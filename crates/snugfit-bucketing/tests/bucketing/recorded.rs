//! Compares with answers recorded from vllm-gaudi at commit 091bbad, in `fixtures/`.

use std::collections::BTreeMap;

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use snugfit_bucketing::{
    BucketFile, BucketSet, Bucketer, Environment, Limits, LimitsError, Phase, Plan, Settings,
    SettingsError, Shape, Spacing, SpacingError,
    lint::{self, Problem},
};

fn records<T: DeserializeOwned>(lines: &str) -> Vec<T> {
    lines.lines().map(|line| serde_json::from_str(line).expect("a valid fixture")).collect()
}

fn spacing_label(error: SpacingError) -> &'static str {
    match error {
        SpacingError::MinAboveMax { .. } => "min_above_max",
        SpacingError::ZeroStep => "bad_step",
        SpacingError::ZeroCount => "bad_count",
        SpacingError::PadPercent { .. } => "bad_pad_percent",
        other => panic!("{other}"),
    }
}

#[test]
fn spacings_give_the_engines_values() {
    #[derive(Debug, Deserialize)]
    struct Record {
        strategy: String,
        config: Vec<i64>,
        #[serde(default)]
        contiguous_pa: bool,
        values: Option<Vec<u32>>,
        error: Option<String>,
    }
    for record in records::<Record>(include_str!("fixtures/ranges.jsonl")) {
        let config: Result<Vec<u32>, _> = record.config.iter().map(|&n| n.try_into()).collect();
        let Ok(config) = config else {
            assert!(record.error.is_some(), "no spacing can be negative: {record:?}");
            continue;
        };
        let spacing = match (record.strategy.as_str(), config.as_slice()) {
            ("exp", &[min, step, max, count]) => {
                Spacing::Exponential { min, step, max, count, exact_max: record.contiguous_pa }
            }
            ("lin", &[min, step, max]) => Spacing::Linear { min, step, max },
            ("pad", &[min, step, max, pad_max, pad_percent]) => {
                Spacing::PaddingAware { min, step, max, pad_max, pad_percent }
            }
            _ => panic!("{record:?}"),
        };
        let values = spacing.values().map_err(spacing_label);
        assert_eq!(values.as_ref().err().copied(), record.error.as_deref(), "{spacing:?}");
        assert_eq!(values.ok(), record.values, "{spacing:?}");
    }
}

#[derive(Deserialize)]
struct Server {
    name: String,
    limits: Limits,
    env: BTreeMap<String, String>,
    error: Option<String>,
}

impl Server {
    fn resolve(&self) -> Result<(Settings, Limits), SettingsError> {
        let env = Environment::from_vars(self.env.clone())?;
        Ok((env.settings, env.limits.or(self.limits.into()).build()?))
    }

    fn plan(&self) -> Result<Plan, SettingsError> {
        self.resolve().and_then(|(settings, limits)| settings.engine_plan(&limits))
    }
}

#[derive(Deserialize)]
struct PlanRecord {
    #[serde(flatten)]
    server: Server,
    prompt_sha256: Option<String>,
    decode_sha256: Option<String>,
}

fn digest(set: &BucketSet) -> String {
    let lines = set.iter().map(|b| format!("{},{},{}\n", b.batch, b.query, b.blocks));
    format!("{:x}", Sha256::digest(lines.collect::<String>()))
}

fn settings_label(error: SettingsError) -> &'static str {
    match error {
        SettingsError::BadValue { variable, .. } if variable.ends_with("STRATEGY") => {
            "bad_strategy"
        }
        SettingsError::BadValue { .. } => "bad_integer",
        SettingsError::MinAboveMax { .. } => "min_above_max",
        SettingsError::Spacing { error, .. } => spacing_label(error),
        SettingsError::Limits(LimitsError::BudgetNotMultipleOfChunk { .. }) => {
            "budget_not_multiple_of_chunk"
        }
        other => panic!("{other}"),
    }
}

#[test]
fn strategies_give_the_engines_plans() {
    for record in records::<PlanRecord>(include_str!("fixtures/plans.jsonl")) {
        let PlanRecord { server, prompt_sha256, decode_sha256 } = record;
        let plan = server.plan().map_err(settings_label);
        assert_eq!(plan.as_ref().err().copied(), server.error.as_deref(), "{}", server.name);
        let digests = plan.ok().map(|plan| (digest(&plan.prompt), digest(&plan.decode)));
        assert_eq!(digests, prompt_sha256.zip(decode_sha256), "{}", server.name);
    }
}

#[test]
fn look_ups_find_the_engines_planned_bucket_and_never_its_short_one() {
    #[derive(Debug, Deserialize)]
    struct Record {
        plan: String,
        phase: Phase,
        shape: Shape,
        bucket: Shape,
        fallback: bool,
        covers: bool,
    }
    let servers = records::<Server>(include_str!("fixtures/plans.jsonl"));
    let mut bucketers = BTreeMap::new();
    for record in records::<Record>(include_str!("fixtures/lookups.jsonl")) {
        let bucketer = bucketers.entry(record.plan.clone()).or_insert_with(|| {
            let server = servers.iter().find(|server| server.name == record.plan).unwrap();
            Bucketer::with_holes(server.plan().unwrap(), server.resolve().unwrap().1)
        });
        let planned = (record.covers && !record.fallback).then_some(record.bucket);
        assert_eq!(bucketer.plan().first_fit(record.phase, record.shape), planned, "{record:?}");
        let fit = bucketer.lookup(record.phase, record.shape).unwrap();
        assert!(fit.padded().holds(record.shape), "{record:?}");
    }
}

#[test]
fn files_give_the_engines_plans_and_its_crashes_are_reported() {
    /// The engine makes buckets of these, and nobody can have meant them.
    const REFUSED: [&str; 4] = ["float", "bool-and-string", "negative", "zeros"];
    #[derive(Deserialize)]
    struct Record {
        #[serde(flatten)]
        server: Server,
        text: String,
        // Some of the engine's buckets are negative.
        prompt: Option<Value>,
        decode: Option<Value>,
    }
    for Record { server, text, prompt, decode } in records(include_str!("fixtures/files.jsonl")) {
        let (name, error) = (server.name.as_str(), server.error.as_deref());
        let Ok(file) = text.parse::<BucketFile>() else {
            assert!(error == Some("bad_line") || REFUSED.contains(&name), "{name}");
            continue;
        };
        assert!(!REFUSED.contains(&name), "{name}");
        let (settings, limits) = server.resolve().unwrap();
        let report = lint::check_file(&file, &settings, &limits).unwrap();
        let crash = report.faults().find_map(|finding| match finding.problem {
            Problem::Syntax { .. } => Some("bad_line"),
            Problem::MissingPhase { .. } => Some("no_buckets"),
            _ => None,
        });
        assert_eq!(crash, error, "{name}");
        if error.is_none() {
            assert_eq!(json!(report.plan), json!({"prompt": prompt, "decode": decode}), "{name}");
        }
    }
}
