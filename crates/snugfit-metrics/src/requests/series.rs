//! The request families.

use std::fmt;
use std::sync::Arc;

use prometheus_client::metrics::histogram::Histogram;

use super::{Operation, Requests, Stage, TokenSource};
use crate::model::Model;
use crate::naming::Names;
use crate::page::Page;

/// The models that record requests, each with its label.
fn labelled<'a>(
    names: Names,
    models: &'a [Arc<Model>],
) -> impl Iterator<Item = ((&'static str, &'a str), &'a Requests)> {
    models.iter().filter_map(move |m| Some((names.model(&m.name), &*m.requests.get()?.0)))
}

/// Writes the families that EasyDeL has no name for.
pub(crate) fn write_load(page: &mut Page, models: &[Arc<Model>]) -> fmt::Result {
    let models = || labelled(Names::Conventional, models);
    page.family(
        "snugfit_requests_running",
        "Requests that have left the queue and not ended.",
        models().map(|(model, requests)| ([model], requests.running.clone())),
    )?;
    page.family(
        "snugfit_prompt_tokens",
        "Prompt tokens by where they came from.",
        models().flat_map(|(model, requests)| {
            let labels = TokenSource::ALL.map(|source| [model, ("source", source.as_str())]);
            labels.into_iter().zip(requests.prompt_tokens.clone())
        }),
    )
}

pub(crate) fn write(page: &mut Page, names: Names, models: &[Arc<Model>]) -> fmt::Result {
    let models = || labelled(names, models);
    page.family(
        &names.family("requests", "model_inference_requests"),
        "Requests that have ended.",
        models().flat_map(|(model, requests)| {
            [("success", &requests.successes), ("error", &requests.errors)]
                .map(|(status, count)| ([model, ("status", status)], count.clone()))
        }),
    )?;
    page.family(
        &names.family("requests_queued", "model_queue_size"),
        "Requests waiting to start.",
        models().map(|(model, requests)| ([model], requests.queued.clone())),
    )?;
    page.family(
        &names.family("request_stage_seconds", "model_inference_latency"),
        "Time that a request spent in a stage.",
        models().flat_map(|(model, requests)| {
            let labels = Stage::ALL.map(|stage| [model, ("stage", stage.as_str())]);
            labels.into_iter().zip(requests.stages.clone())
        }),
    )?;
    page.family(
        &names.family("request_tokens", "model_token_throughput"),
        "Tokens read and generated.",
        models().flat_map(|(model, requests)| {
            [(Operation::Prefill, "prefill"), (Operation::Decode, names.pick("decode", "output"))]
                .map(|(operation, name)| {
                    ([model, ("operation", name)], requests.tokens[operation as usize].clone())
                })
        }),
    )?;

    let mut histogram = |name: String, help, select: fn(&Requests) -> &Histogram| {
        page.family(&name, help, models().map(|(model, all)| ([model], select(all).clone())))
    };
    histogram(
        names.family("request_first_step_seconds", "model_first_step_inference_latency"),
        "Time taken by a request's first step.",
        |requests| &requests.first_step,
    )?;
    histogram(
        names.family("request_later_step_seconds", "model_afterward_inference_latency"),
        "Time taken by each later step of a request.",
        |requests| &requests.later_steps,
    )?;
    histogram(
        names.family("request_generated_tokens", "model_generation_length"),
        "Tokens generated for a successful request.",
        |requests| &requests.generation_length,
    )
}
