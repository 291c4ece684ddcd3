//! `snugfit replay`: every step of a trace, through the real `Runner` and a probe program.

mod buckets;
mod cuda;
mod host;
mod pjrt;
mod probe;
mod requests;
mod steps;
mod summary;

use std::net::SocketAddr;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use snugfit::Runner;
use snugfit::cuda::Cuda;
use snugfit::device::{Backend, Device, Host};
use snugfit::hpu::Hpu;
use snugfit::metrics::{self, DeviceMemory, Endpoint, Metrics, Registry};

use self::buckets::BucketArgs;
use self::cuda::CudaProbe;
use self::pjrt::PjrtArgs;
use self::probe::Probe;
use self::summary::Summary;
use crate::cost::CostArgs;
use crate::interrupt::{INTERRUPTED, Interrupt};
use crate::limits::LimitArgs;
use crate::output::{self, Format};
use crate::traffic::{TrafficArgs, note_simulation};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// A request trace, or - for standard input [default: a built-in workload]
    trace: Option<PathBuf>,

    /// Where the steps run
    #[arg(long, value_enum, default_value_t = DeviceName::Host)]
    device: DeviceName,

    #[command(flatten)]
    buckets: BucketArgs,

    /// Stop after this many steps
    #[arg(long, value_name = "N")]
    max_steps: Option<u64>,

    /// Serve metrics at this address, such as 127.0.0.1:9400
    #[arg(long, value_name = "ADDR")]
    listen: Option<SocketAddr>,

    /// Go on serving metrics for this long after the last step
    #[arg(long, value_name = "SECONDS", requires = "listen")]
    linger: Option<u64>,

    /// Write the metrics to this file at the end, in Prometheus's classic text format
    #[arg(long, value_name = "FILE")]
    metrics_out: Option<PathBuf>,

    /// How to print the summary
    #[arg(long, value_enum, default_value_t)]
    format: Format,

    #[command(flatten)]
    limits: LimitArgs,

    #[command(flatten)]
    traffic: TrafficArgs,

    #[command(flatten)]
    cost: CostArgs,

    #[command(flatten)]
    pjrt: PjrtArgs,
}

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
enum DeviceName {
    /// Ordinary memory, under an accelerator's rules
    Host,
    /// XLA, through a PJRT plugin, with a compiled program for each bucket
    Pjrt,
    /// The first NVIDIA GPU, with a CUDA graph for each bucket
    Cuda,
    /// An Intel Gaudi card
    Hpu,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    match args.device {
        DeviceName::Pjrt => {
            let probe = args.pjrt.open()?;
            replay(&args, probe.device.clone(), &probe).inspect(|_| probe.note_cache_use())
        }
        _ if args.pjrt.any_given() => anyhow::bail!("the PJRT options need --device pjrt"),
        DeviceName::Host => replay(&args, Host::open()?, host::IN_PLACE),
        DeviceName::Cuda => {
            let device = Cuda::open(0)?;
            replay(&args, device.clone(), CudaProbe::new(&device)?)
        }
        DeviceName::Hpu => replay(&args, Hpu::open()?, host::READ_BACK),
    }
}

fn replay<B: Backend, P: Probe<B>>(
    args: &Args,
    device: Device<B>,
    probe: P,
) -> anyhow::Result<ExitCode> {
    // Before anything slow, so that a port in use fails at once and warm-up can be watched.
    let mut registry = Registry::default();
    let metrics = Metrics::register(&mut registry);
    let model = metrics.model("replay");
    let registry = Arc::new(registry);
    let endpoint =
        args.listen.map(|address| Endpoint::bind(address, registry.clone())).transpose()?;
    if let Some(endpoint) = &endpoint {
        output::note(format_args!("serving http://{}/metrics", endpoint.local_addr()));
    }
    let _sampler = metrics.memory_sampler().device(device.name(), memory(&device)).start()?;

    let (file, resolved) = args.buckets.resolve(&args.limits)?;
    let limits = resolved.limits;
    let cost = args.cost.resolve(&limits, None)?;
    let (trace, mut skipped) = args.traffic.trace(args.trace.as_deref(), &limits)?;
    let simulator = args.traffic.simulator(&limits, &cost);
    let chosen =
        args.buckets.choose(file, &resolved, &cost, || Ok(simulator.count(&trace, |_| {})?.0))?;

    let device_name = device.name().to_owned();
    let runner = Runner::new(device, probe, limits)?.metrics(model.clone());
    let warm_up = steps::warm_up(&runner, chosen.plan.clone())?;

    let interrupt = Interrupt::catch()?;
    let mut running = requests::Running::new(model.requests(), trace.requests());
    let mut steps = steps::Steps::new(&runner, &limits, trace.len());
    let mut outcome = Ok(());
    let simulated = simulator.run(&trace, |step| {
        if interrupt.requested() || args.max_steps == Some(steps.count()) {
            return ControlFlow::Break(());
        }
        outcome = steps.run(step).and_then(|elapsed| Ok(running.record(step, elapsed)?));
        if outcome.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    let totals = steps.finish();
    outcome?;
    let source =
        args.trace.as_ref().map_or("the built-in workload".into(), |path| path.to_string_lossy());
    note_simulation(&source, &simulated);
    skipped.merge(&simulated.skipped);

    let summary = Summary {
        source: &source,
        device: &device_name,
        probe: P::METHOD,
        resolved: &resolved,
        cost: &cost,
        chosen: &chosen,
        requests: simulated.requests,
        skipped: &skipped,
        warm_up,
        late: runner.late_compiles(),
        totals: &totals,
    };
    let interrupted = interrupt.requested();
    if interrupted {
        output::note("interrupted; the summary covers the steps so far");
    }
    summary.print(args.format)?;
    if let Some(path) = &args.metrics_out {
        output::write_file(path, metrics::Format::Text.encode(&registry)?)?;
    }
    interrupt.sleep(Duration::from_secs(args.linger.unwrap_or(0)));
    Ok(if interrupted { ExitCode::from(INTERRUPTED) } else { ExitCode::SUCCESS })
}

fn memory<B: Backend>(device: &Device<B>) -> impl metrics::MemoryProbe + use<B> {
    let device = device.clone();
    move || {
        let stats = device.memory_stats()?;
        Ok(Some(DeviceMemory { used: stats.in_use, peak: stats.peak, total: stats.total }))
    }
}
