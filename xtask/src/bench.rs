//! `cargo xtask bench`: runs every benchmark and prints one table.
//!
//! A benchmark's id is `operation/contender/input`. We are the contender `snugfit`; one whose name
//! starts with `floor` does only the unavoidable work; any other is a peer.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use comfy_table::{Table, presets};
use serde::Deserialize;
use xshell::{Shell, cmd};

use crate::tools;

/// Our aims: this many times a peer's speed, or within this many times the floor.
const PEER_AIM: f64 = 2.0;
const FLOOR_AIM: f64 = 1.5;

#[derive(Debug, Deserialize)]
struct Timing {
    operation: String,
    contender: String,
    input: String,
    nanoseconds: f64,
}

pub(crate) fn run(sh: &Shell, filter: Option<&String>) -> Result<()> {
    tools::provide_pjrt_plugin(sh)?;
    let results = sh.create_temp_dir()?;
    let _home = sh.push_env("CRITERION_HOME", results.path());
    let brief = ["--warm-up-time=0.2", "--measurement-time=0.6", "--sample-size=10"];
    let ours = ["--workspace", "--exclude=example-embeddings", "--all-features"];
    cmd!(
        sh,
        "cargo bench --quiet {ours...} --bench '*' -- {filter...} {brief...} --nresamples=1001"
    )
    .ignore_stdout()
    .run()?;

    let mut timings = Vec::new();
    collect_criterion(sh, results.path(), &mut timings)?;
    match tools::python(sh) {
        Ok(python) => {
            let baselines = cmd!(sh, "{python} xtask/baselines.py").read()?;
            timings.extend(serde_json::from_str::<Vec<Timing>>(&baselines)?);
        }
        Err(why) => tools::skip("the NumPy and pandas baselines", &why)?,
    }
    println!("{}", table(&timings));
    Ok(())
}

/// Reads the median of every result that criterion left below `folder`.
fn collect_criterion(sh: &Shell, folder: &Path, timings: &mut Vec<Timing>) -> Result<()> {
    #[derive(Deserialize)]
    struct Id {
        group_id: String,
        function_id: Option<String>,
        value_str: Option<String>,
    }
    #[derive(Deserialize)]
    struct Estimates {
        median: Estimate,
    }
    #[derive(Deserialize)]
    struct Estimate {
        point_estimate: f64,
    }

    if let Ok(id) = sh.read_file(folder.join("new/benchmark.json")) {
        let id: Id = serde_json::from_str(&id)?;
        let estimates = sh.read_file(folder.join("new/estimates.json"))?;
        timings.push(Timing {
            operation: id.group_id,
            contender: id.function_id.unwrap_or_default(),
            input: id.value_str.unwrap_or_default(),
            nanoseconds: serde_json::from_str::<Estimates>(&estimates)?.median.point_estimate,
        });
        return Ok(());
    }
    let children = sh.read_dir(folder)?;
    children
        .iter()
        .filter(|child| child.is_dir())
        .try_for_each(|child| collect_criterion(sh, child, timings))
}

fn table(timings: &[Timing]) -> Table {
    let mut cases = BTreeMap::<_, Vec<&Timing>>::new();
    for timing in timings {
        cases.entry((&timing.operation, &timing.input)).or_default().push(timing);
    }
    let mut table = Table::new();
    table.load_style(presets::ASCII_MARKDOWN);
    table.set_header(["Operation", "Input", "snugfit", "Aim", "Baselines"]);
    for ((operation, input), case) in cases {
        let (ours, baselines): (Vec<_>, Vec<_>) =
            case.into_iter().partition(|t| t.contender == "snugfit");
        if let Some(ours) = ours.first().map(|timing| timing.nanoseconds) {
            let compared: Vec<_> = baselines.iter().map(|other| comparison(ours, other)).collect();
            let aim = verdict(ours, &baselines);
            table.add_row([operation, input, &time(ours), aim, &compared.join("; ")]);
        }
    }
    table
}

impl Timing {
    fn is_floor(&self) -> bool {
        self.contender.starts_with("floor")
    }
}

fn comparison(ours: f64, other: &Timing) -> String {
    let (name, theirs) = (&other.contender, other.nanoseconds);
    if other.is_floor() {
        format!("{name} {} (we take {:.1}×)", time(theirs), ours / theirs)
    } else {
        format!("{name} {} (takes {:.1}×)", time(theirs), theirs / ours)
    }
}

fn verdict(ours: f64, baselines: &[&Timing]) -> &'static str {
    let best = |floor| {
        let kind = baselines.iter().filter(|other| other.is_floor() == floor);
        kind.map(|other| other.nanoseconds).reduce(f64::min)
    };
    // A floor that a peer gets under is none.
    let peer = best(false);
    let floor = best(true).map(|floor| peer.map_or(floor, |peer| floor.min(peer)));
    match (floor, peer) {
        (None, None) => "",
        (Some(floor), _) if ours <= floor * FLOOR_AIM => "met",
        (_, Some(peer)) if ours * PEER_AIM <= peer => "met",
        _ => "missed",
    }
}

fn time(nanoseconds: f64) -> String {
    match nanoseconds {
        ..1e3 => format!("{nanoseconds:.1} ns"),
        ..1e6 => format!("{:.1} µs", nanoseconds / 1e3),
        ..1e9 => format!("{:.1} ms", nanoseconds / 1e6),
        _ => format!("{:.2} s", nanoseconds / 1e9),
    }
}

#[test]
fn the_aim_is_judged_against_the_best_baseline_of_each_kind() {
    let timing = |contender: &str, nanoseconds| Timing {
        operation: String::new(),
        contender: contender.to_owned(),
        input: String::new(),
        nanoseconds,
    };
    let (floor, quick, slow) = (timing("floor", 10.0), timing("a", 40.0), timing("b", 900.0));
    assert_eq!(verdict(15.0, &[&floor]), "met");
    assert_eq!(verdict(20.0, &[&floor, &quick, &slow]), "met");
    assert_eq!(verdict(21.0, &[&floor, &quick, &slow]), "missed");
    assert_eq!(verdict(15.0, &[&floor, &timing("c", 3.0)]), "missed");
    assert_eq!(verdict(21.0, &[]), "");
}
