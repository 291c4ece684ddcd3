//! The built-in workload: invented requests with the mix and spread of real ones.

use std::num::NonZeroU32;
use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;

use crate::{Request, SpoolError, Trace, TraceBuilder};

const TOKENS_PER_HASH: NonZeroU32 = NonZeroU32::new(256).unwrap();
/// The mean arrival rate, which keeps one card busy under the default cost model.
const REQUESTS_PER_SECOND: f64 = 4.0;
/// How many conversations are open at a time.
const CONVERSATIONS: usize = 24;
const SYSTEM_PROMPTS: u64 = 4;

/// A seeded mix of chat with shared prefixes, code completion and long documents, arriving in
/// busy and quiet spells. The same settings give the same requests on every platform.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Workload {
    /// How many requests to make.
    pub requests: u64,
    /// The seed of the random numbers.
    pub seed: u64,
    /// Prompt and output together are kept within this.
    pub max_model_len: u32,
}

impl Default for Workload {
    fn default() -> Self {
        let max_model_len = snugfit_bucketing::Limits::default().max_model_len;
        Self { requests: 2000, seed: 0, max_model_len }
    }
}

/// The tokens so far of a chat, and the hashes of their whole stretches.
#[derive(Debug, Clone, Default)]
struct Conversation {
    tokens: u32,
    hashes: Vec<u64>,
}

impl Workload {
    /// Generates the requests.
    ///
    /// # Errors
    ///
    /// If the temporary file of a large trace cannot be written.
    pub fn trace(&self) -> Result<Trace, SpoolError> {
        let mut random = Rng::with_seed(self.seed);
        let mut builder = TraceBuilder::timed().tokens_per_hash(TOKENS_PER_HASH);
        let mut conversations = vec![Conversation::default(); CONVERSATIONS];
        let (mut now, mut rate) = (0.0, REQUESTS_PER_SECOND);
        for _ in 0..self.requests {
            if random.u32(..80) == 0 {
                rate = REQUESTS_PER_SECOND * log_normal(&mut random, 1.0, 0.5);
            }
            now += exponential(&mut random) / rate;
            let mut request = match random.u32(..100) {
                0..65 => {
                    let conversation = random.u32(..CONVERSATIONS as u32) as usize;
                    self.chat_turn(&mut random, &mut conversations[conversation])
                }
                65..95 => {
                    self.request(tokens(&mut random, 1400, 0.9), tokens(&mut random, 20, 1.0))
                }
                _ => self.request(tokens(&mut random, 7000, 0.7), tokens(&mut random, 300, 0.5)),
            };
            request.arrival = Duration::from_secs_f64(now);
            builder.push(request)?;
        }
        builder.build()
    }

    /// A turn's prompt is the conversation so far and a new message.
    fn chat_turn(&self, random: &mut Rng, conversation: &mut Conversation) -> Request {
        if conversation.tokens == 0 || random.u32(..4) == 0 {
            let hashes = vec![random.u64(..SYSTEM_PROMPTS)];
            *conversation = Conversation { tokens: TOKENS_PER_HASH.get(), hashes };
        }
        let prompt = conversation.tokens.saturating_add(tokens(random, 120, 1.1));
        let mut request = self.request(prompt, tokens(random, 200, 0.8));
        let stretches = (request.prompt_tokens / TOKENS_PER_HASH) as usize;
        conversation.hashes.resize_with(stretches, || random.u64(FRESH_HASHES));
        conversation.tokens = request.prompt_tokens + request.output_tokens;
        request.prefix_hashes.clone_from(&conversation.hashes);
        request
    }

    fn request(&self, prompt: u32, output: u32) -> Request {
        let output = output.min(self.max_model_len / 2);
        Request::new(Duration::ZERO, prompt.min(self.max_model_len - output), output)
    }
}

const FRESH_HASHES: Range<u64> = SYSTEM_PROMPTS..1 << 48;

fn tokens(random: &mut Rng, median: u32, spread: f64) -> u32 {
    log_normal(random, median.into(), spread).ceil() as u32
}

/// The gap between two arrivals at a rate of one.
pub(crate) fn exponential(random: &mut Rng) -> f64 {
    -libm::log(1.0 - random.f64())
}

fn log_normal(random: &mut Rng, median: f64, spread: f64) -> f64 {
    // Box and Muller's transform.
    let radius = (2.0 * exponential(random)).sqrt();
    median * libm::exp(spread * radius * libm::cos(std::f64::consts::TAU * random.f64()))
}
