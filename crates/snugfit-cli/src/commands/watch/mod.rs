//! `snugfit watch`: metrics for a server that exports none, from its log or profile.

mod follow;
mod recorder;
mod summary;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Context;
use snugfit::metrics::{Endpoint, Metrics, Registry};
use snugfit::traffic::EventParser;

use self::follow::{Piece, Source};
use self::recorder::Recorder;
use crate::interrupt::Interrupt;
use crate::output::{Format, note};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// A log or profile of vllm-gaudi, or - for standard input
    log: PathBuf,

    /// Serve metrics at this address
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:9464")]
    listen: SocketAddr,

    /// The value of the `model` label
    #[arg(long, value_name = "NAME", default_value = "vllm-gaudi")]
    model: String,

    /// How to print the totals, on Ctrl-C or when standard input ends
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let name = crate::traffic::name(&args.log);
    let unreadable = || format!("cannot read {name}");
    let mut source = Source::open(&args.log).with_context(unreadable)?;
    let interrupt = Interrupt::catch()?;

    let mut registry = Registry::default();
    let mut recorder = Recorder::new(Metrics::register(&mut registry).model(&args.model));
    let registry = Arc::new(registry);
    let serve = || -> anyhow::Result<Endpoint> {
        let endpoint = Endpoint::bind(args.listen, Arc::clone(&registry))?;
        note(format_args!("serving http://{}/metrics", endpoint.local_addr()));
        Ok(endpoint)
    };
    let mut endpoint = match source {
        // Scraped half-way, a file's past would look like new misses and set off alerts. So the
        // port is only tried now, and served once the file has been read to its end.
        Source::File(_) => Endpoint::bind(args.listen, Registry::default()).map(|_| None)?,
        Source::Pipe(_) => Some(serve()?),
    };

    let mut parser = EventParser::new();
    while !interrupt.requested() {
        let record = |event| recorder.record(event);
        match source.read().with_context(unreadable)? {
            Piece::Bytes(bytes) => {
                if let Err(error) = parser.push(&bytes, record) {
                    note(format_args!("{name}: {error}"));
                }
            }
            Piece::Break => {
                parser.finish(record);
                note(format_args!("{name} was rotated or truncated; reading it from its start"));
            }
            Piece::Idle => {
                parser.catch_up(record);
                if endpoint.is_none() {
                    summary::note_gaps(&name, parser.format().is_some(), recorder.totals());
                    endpoint = Some(serve()?);
                }
            }
            Piece::End => break,
        }
    }
    parser.finish(|event| recorder.record(event));
    summary::print(&name, recorder.totals(), &parser.skipped(), args.format)?;
    Ok(ExitCode::SUCCESS)
}
