//! What reading one input yields.

use std::fmt;

use crate::{Server, Skipped, Trace, Traffic};

/// The kinds of input that [`read`](crate::read) recognises.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Format {
    /// A shape histogram, as CSV or JSON.
    Shapes,
    /// The Azure LLM inference traces of 2023 to 2025.
    Azure,
    /// Mooncake's traces.
    Mooncake,
    /// Qwen-Bailian's traces.
    QwenBailian,
    /// BurstGPT's traces.
    BurstGpt,
    /// Vidur's traces.
    Vidur,
    /// Any other table or JSON records with a request in each row.
    Requests,
    /// A result of `vllm bench serve`.
    Benchmark,
    /// A saved metrics page of vLLM, from which requests are estimated.
    VllmMetrics,
    /// A saved metrics page of snugfit.
    SnugfitMetrics,
    /// A log of vllm-gaudi or vLLM.
    Log,
    /// The JSON of vllm-gaudi's profiler.
    Profile,
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Shapes => "shape histogram",
            Self::Azure => "Azure trace",
            Self::Mooncake => "Mooncake trace",
            Self::QwenBailian => "Qwen-Bailian trace",
            Self::BurstGpt => "BurstGPT trace",
            Self::Vidur => "Vidur trace",
            Self::Requests => "request trace",
            Self::Benchmark => "vLLM benchmark result",
            Self::VllmMetrics => "vLLM metrics page",
            Self::SnugfitMetrics => "snugfit metrics page",
            Self::Log => "server log",
            Self::Profile => "vllm-gaudi profile",
        })
    }
}

/// The content of one input: requests that are still to be scheduled, or steps that ran.
#[derive(Debug)]
#[non_exhaustive]
pub struct Input {
    /// What it was recognised as.
    pub format: Format,
    /// Its requests. Only a file of several benchmark results has more than one trace.
    pub traces: Vec<Trace>,
    /// Its steps, and everything that reading left out.
    pub traffic: Traffic,
    /// What it says about the server that wrote it; nothing, if it is a trace.
    pub server: Server,
}

impl Input {
    pub(super) fn of_traces(format: Format, traces: Vec<Trace>, skipped: Skipped) -> Self {
        Self { traces, ..Self::of_steps(format, Traffic { skipped, ..Traffic::default() }) }
    }

    pub(super) fn of_steps(format: Format, traffic: Traffic) -> Self {
        Self { format, traces: Vec::new(), traffic, server: Server::default() }
    }
}
