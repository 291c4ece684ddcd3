//! The flags that pin, forbid and align buckets. What they name depends on the engine.

use anyhow::{Context, bail, ensure};
use snugfit::bucketing::{BucketFile, Phase, Shape};
use snugfit::planner::export::{Axis, Exporter};
use snugfit::planner::{Alignment, Planner};

/// What the lengths of an encoder's buckets are multiples of, by default.
const ENCODER_ALIGNMENT: u32 = 8;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Buckets")]
pub(super) struct ChoiceArgs {
    /// Keep these in the plan: a line of a bucket file, such as "(1, 1024, [0, 8])", or for
    /// another engine a size, such as 512 or decode-requests=8. Repeatable
    #[arg(long, value_name = "BUCKETS")]
    pin: Vec<String>,

    /// Keep these out of the plan; written as for --pin
    #[arg(long, value_name = "BUCKETS")]
    forbid: Vec<String>,

    /// Make an axis a multiple of N: query [default: the block size], prompt-blocks [1],
    /// decode-batch [1], decode-blocks [32]; an encoder's length [8]; another engine's lists
    #[arg(long, value_name = "AXIS=N", value_delimiter = ',')]
    align: Vec<String>,

    /// End another engine's list here; larger steps run without a graph
    #[arg(long, value_name = "[LIST=]N", value_delimiter = ',')]
    max_size: Vec<String>,

    /// The share of time, from 0 to 1, to keep for traffic unlike the input
    #[arg(long, value_name = "SHARE")]
    reserve: Option<f64>,
}

impl ChoiceArgs {
    pub(super) fn for_planner<'a>(&self, mut planner: Planner<'a>) -> anyhow::Result<Planner<'a>> {
        ensure!(self.max_size.is_empty(), "--max-size is not for --engine gaudi; lower a limit");
        let mut alignment = Alignment::default();
        for text in &self.align {
            let axes = ["query", "prompt-blocks", "decode-batch", "decode-blocks"];
            match named("--align", text, &axes)? {
                (0, step) => alignment.query = Some(step),
                (1, step) => alignment.prompt_blocks = step,
                (2, step) => alignment.decode_batch = step,
                (_, step) => alignment.decode_blocks = step,
            }
        }
        for (phase, bucket) in buckets("--pin", &self.pin)? {
            planner = planner.pin(phase, bucket);
        }
        for (phase, bucket) in buckets("--forbid", &self.forbid)? {
            planner = planner.forbid(phase, bucket);
        }
        Ok(self.reserve.into_iter().fold(planner.alignment(alignment), Planner::reserve))
    }

    /// `lists` are the engine's.
    pub(super) fn for_exporter<'a>(
        &self,
        mut exporter: Exporter<'a>,
        lists: &[Axis],
    ) -> anyhow::Result<Exporter<'a>> {
        let names: Vec<_> = lists.iter().map(|&axis| list_name(axis)).collect();
        let names: Vec<_> = names.iter().map(String::as_str).collect();
        let flags = [
            ("--pin", &self.pin, Exporter::pin as fn(_, _, _) -> _),
            ("--forbid", &self.forbid, Exporter::forbid),
            ("--align", &self.align, Exporter::alignment),
            ("--max-size", &self.max_size, Exporter::top),
        ];
        for (flag, texts, apply) in flags {
            for text in texts {
                let (list, size) = named(flag, text, &names)?;
                exporter = apply(exporter, lists[list], size);
            }
        }
        Ok(self.reserve.into_iter().fold(exporter, Exporter::reserve))
    }

    pub(super) fn encoder_alignment(&self) -> anyhow::Result<u32> {
        let others = [&self.pin, &self.forbid, &self.max_size];
        ensure!(
            others.iter().all(|texts| texts.is_empty()) && self.reserve.is_none(),
            "--engine encoder takes --align, but not --pin, --forbid, --max-size or --reserve"
        );
        let step = |_, text: &String| named("--align", text, &["length"]).map(|(_, step)| step);
        self.align.iter().try_fold(ENCODER_ALIGNMENT, step)
    }
}

/// A list's name on the command line.
pub(super) fn list_name(axis: Axis) -> String {
    axis.as_str().replace('_', "-")
}

/// Reads `NAME=N` as the name's index and N. A number alone is for the first name.
fn named(flag: &str, text: &str, names: &[&str]) -> anyhow::Result<(usize, u32)> {
    let (name, number) = text.split_once('=').unwrap_or((names[0], text));
    let name = name.trim().replace('_', "-");
    match (names.iter().position(|known| *known == name), number.trim().parse()) {
        (Some(index), Ok(number @ 1..)) => Ok((index, number)),
        _ => bail!(
            "{flag} {text:?}: expected NAME=N, with N above 0 and for this engine NAME one of {}",
            names.join(", ")
        ),
    }
}

fn buckets(flag: &str, lines: &[String]) -> anyhow::Result<Vec<(Phase, Shape)>> {
    let mut buckets = Vec::new();
    for line in lines {
        let context = || format!("{flag} {line:?} is not a line of a bucket file");
        let plan = line.parse::<BucketFile>().with_context(context)?.plan();
        ensure!(!plan.is_empty(), "{flag} {line:?} names no bucket");
        buckets.extend(plan.iter());
    }
    Ok(buckets)
}
