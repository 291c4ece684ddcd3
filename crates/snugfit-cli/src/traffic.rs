//! The flags that describe traffic, and the loader that every command reads it with.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read};
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use snugfit::bucketing::{Limits, Phase, Shape};
use snugfit::planner::CostModel;
use snugfit::traffic::{
    self, Column, DateOrder, DecimalMark, Fault, Format, Input, Pace, ReadError, ReadOptions,
    Server, Simulator, Skip, Skipped, Summary, TimeUnit, Trace, Traffic, Workload,
};

use crate::output::{self, count, note};

/// A longer wait for admission means that the simulated server cannot keep up.
const OVERLOADED: Duration = Duration::from_secs(300);

#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "Traffic")]
pub(crate) struct TrafficArgs {
    /// Divide a trace's arrival times by this; above 1 is heavier load
    #[arg(long, value_name = "X", default_value_t = 1.0, conflicts_with = "concurrency")]
    speed: f64,

    /// Ignore arrival times and keep this many requests in flight
    #[arg(long, value_name = "N")]
    concurrency: Option<NonZeroU32>,

    /// With speculative decoding, the chance that the next draft token is accepted [default: 0.7]
    #[arg(long, value_name = "P")]
    acceptance_rate: Option<f64>,

    /// The column or JSON key of arrival times
    #[arg(long, value_name = "NAME")]
    time_column: Option<String>,

    /// The column or JSON key of prompt lengths; a.b is the key b inside a
    #[arg(long, value_name = "NAME")]
    prompt_column: Option<String>,

    /// The column or JSON key of output lengths
    #[arg(long, value_name = "NAME")]
    output_column: Option<String>,

    /// The requests generate nothing, as with embeddings
    #[arg(long, conflicts_with = "output_column")]
    prompts_only: bool,

    /// The column or JSON key of prefix hashes
    #[arg(long, value_name = "NAME")]
    hashes_column: Option<String>,

    /// The prompt tokens that each prefix hash stands for [default: 512; Qwen-Bailian 16]
    #[arg(long, value_name = "N")]
    tokens_per_hash: Option<NonZeroU32>,

    /// The unit of arrival times that are plain numbers
    #[arg(long, value_name = "UNIT", value_parser = one_of(&[
        ("days", TimeUnit::Days),
        ("s", TimeUnit::Seconds),
        ("ms", TimeUnit::Milliseconds),
        ("us", TimeUnit::Microseconds),
        ("ns", TimeUnit::Nanoseconds),
    ]))]
    time_unit: Option<TimeUnit>,

    /// How to read a date such as 03/04/2026
    #[arg(long, value_name = "ORDER", value_parser = one_of(&[
        ("day-first", DateOrder::DayFirst),
        ("month-first", DateOrder::MonthFirst),
    ]))]
    date_order: Option<DateOrder>,

    /// Which of point and comma starts a number's fraction
    #[arg(long, value_name = "MARK", value_parser = one_of(&[
        ("point", DecimalMark::Point),
        ("comma", DecimalMark::Comma),
    ]))]
    decimal_mark: Option<DecimalMark>,

    /// Count rows that cannot be read and go on, instead of stopping at the first
    #[arg(long)]
    skip_bad_rows: bool,
}

fn one_of<T: Copy + Send + Sync>(
    choices: &'static [(&str, T)],
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(choices.iter().map(|&(name, _)| name)).try_map(|given| {
        choices.iter().find(|(name, _)| *name == given).map(|&(_, value)| value).ok_or("unknown")
    })
}

impl TrafficArgs {
    /// Reads each of `paths`. Requests are scheduled later, once a log has had its say on limits.
    pub(crate) fn read(&self, paths: &[PathBuf]) -> anyhow::Result<Inputs<'_>> {
        let from_stdin = paths.iter().filter(|path| is_stdin(path)).count();
        ensure!(from_stdin <= 1, "standard input can be read only once; give `-` once");
        let mut inputs = Inputs { args: self, each: Vec::new() };
        for path in paths {
            inputs.each.push(self.read_one(path)?);
        }
        Ok(inputs)
    }

    /// The requests at `path`, or else the built-in workload, and the rows that were left out.
    pub(crate) fn trace(
        &self,
        path: Option<&Path>,
        limits: &Limits,
    ) -> anyhow::Result<(Trace, Skipped)> {
        let Some(path) = path else {
            let workload = Workload { max_model_len: limits.max_model_len, ..Workload::default() };
            return Ok((workload.trace()?, Skipped::default()));
        };
        let (name, Input { format, mut traces, traffic, .. }) = self.read_one(path)?;
        let Some(trace) = traces.pop() else {
            bail!("{name} is a {format}, which has no requests; give a request trace");
        };
        let results = traces.len() + 1;
        ensure!(results == 1, "{name} holds {results} benchmark results; give one line of it");
        ensure!(!trace.is_empty(), "{name} has no requests");
        Ok((trace, traffic.skipped))
    }

    /// A scheduler at the pace that the flags ask for, whose clock follows `cost`.
    pub(crate) fn simulator<'a>(
        &self,
        limits: &'a Limits,
        cost: &'a CostModel,
    ) -> Simulator<impl Fn(Phase, Shape) -> f64 + use<'a>> {
        let micros = |phase, shape| cost.step_micros(phase, shape, limits.block_size_for(phase));
        let pace = self.concurrency.map_or(Pace::Speed(self.speed), Pace::Concurrency);
        let simulator = Simulator::new(limits, micros).pace(pace);
        match self.acceptance_rate {
            Some(rate) => simulator.acceptance_rate(rate),
            None => simulator,
        }
    }

    fn read_one(&self, path: &Path) -> anyhow::Result<(String, Input)> {
        let name = name(path);
        let context = || format!("cannot read {name}");
        let (bytes, length): (Box<dyn Read>, _) = if is_stdin(path) {
            (Box::new(io::stdin().lock()), None)
        } else {
            let file = File::open(path).with_context(context)?;
            let length = file.metadata().ok().filter(|file| file.is_file()).map(|file| file.len());
            (Box::new(file), length)
        };
        let template = match length {
            Some(_) => "reading {msg} [{bar:30}] {bytes} of {total_bytes}",
            None => "reading {msg}: {bytes}",
        };
        let bar = output::progress(template, length).with_message(name.clone());
        let input = traffic::read(bar.wrap_read(bytes), &self.read_options());
        drop(bar);
        let input = input.map_err(with_remedy).with_context(context)?;
        self.describe(&name, &input);
        Ok((name, input))
    }

    fn read_options(&self) -> ReadOptions {
        ReadOptions {
            time_column: self.time_column.clone(),
            prompt_column: self.prompt_column.clone(),
            output_column: self.output_column.clone(),
            hashes_column: self.hashes_column.clone(),
            tokens_per_hash: self.tokens_per_hash,
            time_unit: self.time_unit,
            date_order: self.date_order,
            decimal_mark: self.decimal_mark,
            ignore_times: self.concurrency.is_some(),
            prompts_only: self.prompts_only,
            skip_bad_rows: self.skip_bad_rows,
        }
    }

    /// Says what an input is, what was left out of it and what it cannot tell.
    fn describe(&self, name: &str, input: &Input) {
        let Input { format, traces, traffic, server, .. } = input;
        let (size, unit) = match &traces[..] {
            [] => (traffic.steps(), "steps"),
            traces => (traces.iter().map(Trace::len).sum(), "requests"),
        };
        note(format_args!("{name}: {format}, {} {unit}", count(size)));
        note_skipped(name, &traffic.skipped);
        if *format == Format::VllmMetrics {
            note(format_args!(
                "{name} has only coarse length histograms, so its requests are an estimate; \
                 a profile or a request trace gives a closer fit"
            ));
        }
        if *format == Format::SnugfitMetrics && !traffic.padded_only {
            note(format_args!(
                "{name} has only the mean shape of each bucket; a saved histogram or a request \
                 trace gives a closer fit"
            ));
        }
        if server.starts > 1 {
            note(format_args!(
                "{name} has {} starts; the limits and buckets are those of the last",
                server.starts
            ));
        }
        if *format == Format::Log && traffic.steps() == 0 {
            note(format_args!(
                "{name} tells of misses but not of steps; for those, run the server with \
                 VLLM_PROFILER_ENABLED=true or, for padded shapes only, VLLM_DEBUG=fwd"
            ));
        }
        if traffic.padded_only {
            note(format_args!(
                "{name} has only padded shapes. A plan from them can drop unused buckets and cover \
                 misses, but cannot see or reduce the padding inside a bucket; for real shapes, \
                 run the server with VLLM_PROFILER_ENABLED=true"
            ));
        }
        if !traffic.shapeless.is_empty() {
            note(format_args!(
                "{name} has token counts without shapes. They can fit a token ladder, but not \
                 (batch, query, blocks) buckets"
            ));
        }
        if let Some(trace) = traces.iter().find(|trace| !trace.is_timed())
            && self.concurrency.is_none()
        {
            let load = trace.concurrency().map_or_else(
                || "the server is kept full".to_owned(),
                |most| format!("{most} requests are kept in flight"),
            );
            note(format_args!(
                "{name} has no arrival times, so {load}; --concurrency changes that"
            ));
        }
    }
}

/// Inputs that have been read but not yet scheduled.
#[derive(Debug)]
pub(crate) struct Inputs<'a> {
    args: &'a TrafficArgs,
    each: Vec<(String, Input)>,
}

impl Inputs<'_> {
    /// What the inputs say about their server. Where they differ, a log wins, then the first.
    pub(crate) fn server(&self) -> Server {
        let mut inputs: Vec<_> = self.each.iter().map(|(_, input)| input).collect();
        inputs.sort_by_key(|input| input.format != Format::Log);
        let mut server = Server::default();
        inputs.iter().for_each(|input| server.merge(&input.server));
        server
    }

    /// Schedules each trace on a server of its own, and adds up the steps of all inputs.
    pub(crate) fn into_traffic(self, limits: &Limits, cost: &CostModel) -> anyhow::Result<Traffic> {
        let simulator = self.args.simulator(limits, cost);
        // A server's own record is of use even with no steps: it has limits and buckets.
        let from_server = |format| matches!(format, Format::Log | Format::Profile);
        let needs_steps = !self.each.iter().any(|(_, input)| from_server(input.format));
        let names: Vec<_> = self.each.iter().map(|(name, _)| name.clone()).collect();
        let mut total = Traffic::default();
        for (name, input) in self.each {
            total.merge(input.traffic);
            for trace in input.traces {
                let template = "scheduling [{bar:30}] {human_pos} of {human_len} requests";
                let bar = output::progress(template, Some(trace.len()));
                let (traffic, summary) = simulator.count(&trace, |done| bar.set_position(done))?;
                drop(bar);
                note_simulation(&name, &summary);
                total.merge(traffic);
            }
        }
        if needs_steps && !names.is_empty() && total.steps() == 0 {
            bail!("found no request or step to use in {}", names.join(", "));
        }
        Ok(total)
    }
}

/// Says which requests the simulated server refused, and what else should change a flag.
pub(crate) fn note_simulation(name: impl Display, summary: &Summary) {
    note_skipped(&name, &summary.skipped);
    if summary.longest_wait > OVERLOADED {
        note(format_args!(
            "{name}: the simulated server falls behind, with waits of up to {}; if the trace was \
             served by several replicas, divide --speed by their number",
            output::seconds(summary.longest_wait.as_secs_f64())
        ));
    }
    if summary.limited_by_sharing {
        note(format_args!(
            "{name}: requests share more of the cache than the sharing factor allows, so some were \
             held back; raise --sharing-factor to cover what a real server would run"
        ));
    }
}

pub(crate) fn note_skipped(name: impl Display, skipped: &Skipped) {
    let describe = |(reason, n): (Skip, _)| {
        let place = skipped.first_malformed().filter(|_| reason == Skip::Malformed);
        let place =
            place.map(|(line, column)| format!(", the first at line {line}, column {column}"));
        format!("{} ({}{})", reason.description(), count(n), place.unwrap_or_default())
    };
    let reasons: Vec<_> = skipped.iter().map(describe).collect();
    if !reasons.is_empty() {
        note(format_args!("{name}: left out {}", reasons.join("; ")));
    }
}

/// What messages call an input.
pub(crate) fn name(path: &Path) -> String {
    if is_stdin(path) { "standard input".into() } else { path.display().to_string() }
}

pub(crate) fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

/// Adds the flag that settles `error`, if one does.
fn with_remedy(error: ReadError) -> anyhow::Error {
    let remedy = match &error {
        ReadError::Unrecognised => {
            "for a table of your own, name its columns with --prompt-column and --output-column"
        }
        ReadError::MissingColumn { column, .. } | ReadError::AmbiguousColumn { column, .. } => {
            match column {
                Column::Time => "name it with --time-column",
                Column::Prompt => "name it with --prompt-column",
                Column::Output => "name it with --output-column, or pass --prompts-only",
                Column::Hashes => "name it with --hashes-column",
                _ => "a histogram has the columns phase,batch,query,blocks,count",
            }
        }
        ReadError::BadValue { fault: Fault::UnknownTimeUnit, .. } => "give it with --time-unit",
        ReadError::BadValue { fault: Fault::UnknownDateOrder, .. } => "say which with --date-order",
        ReadError::BadValue { fault: Fault::UnknownDecimalMark, .. } => {
            "say which with --decimal-mark"
        }
        _ if error.is_bad_record() => "correct it, or leave such rows out with --skip-bad-rows",
        _ => return error.into(),
    };
    anyhow!("{error}; {remedy}")
}
