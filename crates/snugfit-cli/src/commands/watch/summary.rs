//! What a watch says about its input, and prints at its end.

use std::fmt::Write;

use serde::Serialize;
use snugfit::traffic::Skipped;

use super::recorder::Totals;
use crate::output::{self, Format, count, note, seconds};
use crate::traffic::note_skipped;

/// Says which metrics the input cannot feed, and which switch would.
pub(super) fn note_gaps(name: &str, recognised: bool, totals: &Totals) {
    let gap = match totals {
        _ if !recognised => {
            "no message of vllm-gaudi so far; it must be a log or a profile, and not compressed"
        }
        Totals { steps: 0, .. } => {
            "no steps so far; a log has them with VLLM_DEBUG=fwd, and \
             VLLM_PROFILER_ENABLED=true writes a profile that also has their padding"
        }
        Totals { measured_steps: 0, .. } => {
            "only padded shapes; to see padding, watch the profile that \
             VLLM_PROFILER_ENABLED=true writes"
        }
        _ => return,
    };
    note(format_args!("{name} has {gap}"));
}

pub(super) fn print(
    name: &str,
    totals: &Totals,
    skipped: &Skipped,
    format: Format,
) -> anyhow::Result<()> {
    #[derive(Serialize)]
    struct Json<'a> {
        #[serde(flatten)]
        totals: &'a Totals,
        skipped: &'a Skipped,
    }
    note_skipped(name, skipped);
    match format {
        Format::Json => output::print_json(&Json { totals, skipped }),
        Format::Text => output::print(text(totals)?),
    }
}

fn text(totals: &Totals) -> Result<String, std::fmt::Error> {
    let mut text = format!("Steps: {}\n", count(totals.steps));
    if totals.measured_steps > 0 {
        let (real, padded) = (count(totals.real_tokens), count(totals.padded_tokens));
        writeln!(text, "Tokens: {real}, padded to {padded}")?;
    }
    writeln!(text, "Misses: {}", count(totals.misses))?;
    writeln!(text, "Compiles after warm-up: {}", count(totals.compiles_after_warmup))?;
    if totals.compile_stall_seconds > 0.0 {
        writeln!(text, "Stalled by them: {}", seconds(totals.compile_stall_seconds))?;
    }
    Ok(text)
}
