//! Writes requests in each format, as one row, line or event for each.

use jiff::Timestamp;
use snugfit_traffic::Request;

fn join(start: &str, requests: &[Request], row: impl Fn(&Request) -> String) -> String {
    requests.iter().fold(start.to_owned(), |text, request| text + &row(request))
}

/// A decode step whose size varies with the request.
fn step(request: &Request) -> (u32, u32) {
    (request.output_tokens % 64 + 1, request.prompt_tokens % 4096 + 64)
}

pub(crate) fn csv_trace(requests: &[Request]) -> String {
    let origin = Timestamp::from_second(1_700_000_000).unwrap();
    join("TIMESTAMP,ContextTokens,GeneratedTokens\n", requests, |request| {
        let time = (origin + request.arrival).strftime("%F %T%.6f+00:00");
        format!("{time},{},{}\n", request.prompt_tokens, request.output_tokens)
    })
}

pub(crate) fn json_trace(requests: &[Request]) -> String {
    join("", requests, |Request { arrival, prompt_tokens, output_tokens, prefix_hashes }| {
        let hashes: Vec<_> = prefix_hashes.iter().map(|hash| hash % 1_000_000).collect();
        format!(
            "{{\"timestamp\": {}, \"input_length\": {prompt_tokens}, \
             \"output_length\": {output_tokens}, \"hash_ids\": {hashes:?}}}\n",
            arrival.as_millis()
        )
    })
}

pub(crate) fn histogram(requests: &[Request]) -> String {
    join("phase,batch,query,blocks,count\n", requests, |request| {
        let (batch, blocks) = step(request);
        format!("decode,{batch},1,{blocks},{}\n", request.output_tokens)
    })
}

pub(crate) fn log(requests: &[Request]) -> String {
    join("Skipping warmup...\n", requests, |request| {
        let (batch, blocks) = step(request);
        let (batch, blocks) = (batch.next_power_of_two(), blocks.next_multiple_of(256));
        let message = match request.prompt_tokens % 4 {
            0 => format!("[steps] step={}", request.arrival.as_millis()),
            _ => format!("[fwd] ('decode', {batch}, 1, {blocks})"),
        };
        format!("(EngineCore_DP0 pid=205) WARNING 03-04 10:00:01 [debug.py:18] {message}\n")
    })
}

pub(crate) fn profile(requests: &[Request]) -> String {
    join("[", requests, |request| {
        let ((batch, blocks), ts) = (step(request), request.arrival.as_micros());
        let (rows, padded) = (batch.next_power_of_two(), blocks.next_multiple_of(256));
        format!(
            "{{\"pid\": 205, \"tid\": 3, \"ph\": \"X\", \
             \"name\": \"model_forward_bs{rows}_seq1_ctx{padded}_graphsT\", \"ts\": {ts}.0, \
             \"dur\": 4100.5, \"args\": null}},\
             {{\"pid\": 205, \"tid\": 1, \"ph\": \"C\", \"name\": \"utils\", \"ts\": {ts}.0, \
             \"args\": {{\"decode_bucket_batch_size\": {rows}, \"decode_batch_size\": {batch}, \
             \"decode_bucket_seq_len\": 1, \"decode_bucket_ctx_blocks\": {padded}, \
             \"decode_seq_len\": 2749, \"decode_ctx_len\": 2749, \
             \"decode_real_gen_throughput\": 731.7073170731708, \"engine_iteration\": 1, \
             \"cache_num_blocks_used\": {blocks}, \"cache_computed_utilization\": 0.0055}}}},"
        )
    })
}

pub(crate) fn benchmark(requests: &[Request]) -> String {
    let array =
        |each: fn(&Request) -> String| requests.iter().map(each).collect::<Vec<_>>().join(", ");
    format!(
        "{{\"num_prompts\": {}, \"input_lens\": [{}], \"output_lens\": [{}], \
         \"start_times\": [{}], \"itls\": [{}], \"generated_texts\": [{}]}}",
        requests.len(),
        array(|request| request.prompt_tokens.to_string()),
        array(|request| request.output_tokens.to_string()),
        array(|request| request.arrival.as_secs_f64().to_string()),
        array(|request| format!("{:?}", vec![0.021_345_678_9; step(request).0 as usize / 4])),
        array(|request| format!("{:?}", "word ".repeat(step(request).0 as usize / 4))),
    )
}

pub(crate) fn page(requests: &[Request]) -> String {
    let series = ["steps", "real_batch", "real_query", "real_blocks"].map(|name| {
        join("", &requests[..requests.len() / 4], |request| {
            let (batch, blocks) = step(request);
            format!(
                "snugfit_bucket_{name}_total{{model=\"m\",phase=\"decode\",\
                 bucket=\"{batch}x1x{blocks}\"}} {}\n",
                request.output_tokens
            )
        })
    });
    series.concat()
}
