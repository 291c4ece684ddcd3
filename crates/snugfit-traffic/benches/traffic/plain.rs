//! The obvious versions. Each knows its one format, holds all of it, and trusts it to be clean.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::Value;
use snugfit_traffic::Request;
use snugfit_traffic::bucketing::{Limits, Phase, Shape};

pub(crate) fn csv_trace(text: &str) -> usize {
    let rows = csv::Reader::from_reader(text.as_bytes()).into_deserialize();
    let parse = |(time, prompt, output): (String, u32, u32)| {
        (time.parse::<jiff::Timestamp>().unwrap(), prompt, output)
    };
    let mut requests: Vec<_> = rows.map(|row| parse(row.unwrap())).collect();
    requests.sort();
    requests.len()
}

pub(crate) fn json_trace(text: &str) -> usize {
    #[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
    struct Row {
        timestamp: u64,
        input_length: u32,
        output_length: u32,
        hash_ids: Vec<u64>,
    }
    let mut requests: Vec<Row> = text.lines().map(|l| serde_json::from_str(l).unwrap()).collect();
    requests.sort();
    requests.len()
}

pub(crate) fn histogram(text: &str) -> usize {
    let mut counts = HashMap::<_, u64>::new();
    for row in csv::Reader::from_reader(text.as_bytes()).into_deserialize() {
        let (phase, batch, query, blocks, count): (Phase, u32, u32, u32, u64) = row.unwrap();
        *counts.entry((phase, batch, query, blocks)).or_default() += count;
    }
    counts.len()
}

/// Looks for the kinds of message that a diagnosis needs, and counts their tuples.
pub(crate) fn log(text: &str) -> usize {
    let openings = ["[fwd] (", "Configuration: (", "bucket for (", "Generated ", "Warmup finished"];
    let mut counts = HashMap::<_, u64>::new();
    for line in text.lines() {
        let Some((_, rest)) = openings.iter().find_map(|opening| line.split_once(opening)) else {
            continue;
        };
        let (phase, numbers) = rest.trim_end_matches(')').split_once(", ").unwrap();
        let shape: Vec<u32> = numbers.split(", ").map(|n| n.parse().unwrap()).collect();
        *counts.entry((phase, shape)).or_default() += 1;
    }
    counts.len()
}

pub(crate) fn profile(text: &str) -> usize {
    let closed = text.trim_end_matches(',').to_owned() + "]";
    let mut counts = HashMap::<_, u64>::new();
    for event in serde_json::from_str::<Vec<Value>>(&closed).unwrap() {
        if event["ph"] == "C" {
            let shape = ["decode_batch_size", "cache_num_blocks_used"];
            *counts.entry(shape.map(|key| event["args"][key].as_u64())).or_default() += 1;
        }
    }
    counts.len()
}

pub(crate) fn benchmark(text: &str) -> usize {
    let result: Value = serde_json::from_str(text).unwrap();
    let column = |key: &str| result[key].as_array().unwrap().iter().map(|v| v.as_f64().unwrap());
    let lengths = column("input_lens").zip(column("output_lens"));
    let mut requests: Vec<_> = column("start_times").zip(lengths).collect();
    requests.sort_by(|a, b| a.0.total_cmp(&b.0));
    requests.len()
}

pub(crate) fn page(text: &str) -> usize {
    let mut buckets = HashMap::<_, HashMap<&str, f64>>::new();
    for line in text.lines() {
        let (name, rest) = line.split_once('{').unwrap();
        let (labels, value) = rest.rsplit_once("} ").unwrap();
        let labels: HashMap<_, _> = labels.split(',').filter_map(|l| l.split_once('=')).collect();
        let axes = labels["bucket"].trim_matches('"').split('x').map(|n| n.parse().unwrap());
        let bucket = (labels["phase"], axes.collect::<Vec<u32>>());
        buckets.entry(bucket).or_default().insert(name, value.parse().unwrap());
    }
    buckets.len()
}

/// The same policy, visiting every running sequence in every step.
pub(crate) fn simulate(
    requests: &[Request],
    limits: &Limits,
    cost: impl Fn(Phase, Shape) -> f64,
) -> usize {
    let blocks = |tokens: u32| tokens.div_ceil(limits.block_size);
    let peak = |request: &Request| blocks(request.prompt_tokens + request.output_tokens);
    let (mut counts, mut now, mut free) = (HashMap::<_, u64>::new(), 0.0, limits.num_blocks);
    let (mut queue, mut running) = (requests.iter().peekable(), Vec::<(&Request, u32)>::new());
    while queue.peek().is_some() || !running.is_empty() {
        let due = |request: &Request| request.arrival.as_secs_f64() * 1e6;
        if running.is_empty() {
            now = due(queue.peek().unwrap()).max(now);
        }
        while running.len() < limits.max_num_seqs as usize
            && let Some(request) = queue.next_if(|next| due(next) <= now && peak(next) <= free)
        {
            free -= peak(request);
            running.push((request, 0));
        }
        let mut run = |phase, shape| {
            *counts.entry((phase, shape)).or_default() += 1;
            now += cost(phase, shape);
        };
        let mut decode = Shape::new(0, 1, 0);
        for (_, done) in running.iter_mut().filter(|(request, done)| *done >= request.prompt_tokens)
        {
            *done += 1;
            (decode.batch, decode.blocks) = (decode.batch + 1, decode.blocks + blocks(*done));
        }
        if decode.batch > 0 {
            run(Phase::Decode, decode);
        }
        let mut budget = limits.max_num_batched_tokens - decode.batch;
        for (request, done) in &mut running {
            let chunk = budget.min(request.prompt_tokens.saturating_sub(*done));
            if chunk > 0 {
                run(Phase::Prompt, Shape::new(1, chunk, blocks(*done)));
                (*done, budget) = (*done + chunk, budget - chunk);
            }
        }
        running.retain(|&(request, done)| {
            let ended = done + 1 >= request.prompt_tokens + request.output_tokens.max(1);
            free += if ended { peak(request) } else { 0 };
            !ended
        });
    }
    counts.len()
}
