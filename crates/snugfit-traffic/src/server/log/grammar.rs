//! How each message is spelled, in every release.

use std::time::Duration;

use snugfit_bucketing::Phase::{self, Decode, Prompt};
use snugfit_bucketing::{LimitsBuilder, Plan, Shape};

use super::envelope::seconds;
use super::message::{Config, Message};
use crate::Event;
use crate::scanner::{Scanner, digits};

/// Parses the text after a message's opening. `None` means that the message is damaged.
type Parse = fn(Scanner<'_>) -> Option<Message>;

/// The words that open each message, and its parser.
pub(super) const GRAMMAR: &[(&str, Parse)] = &[
    ("[fwd] (", |text| pass(text, Message::Forward)),
    ("Configuration: (", not_warmed),
    ("Configuration: rank (", not_warmed),
    ("Prompt bucket for ", |text| not_prepared(text, Prompt)),
    ("Decode bucket for ", |text| not_prepared(text, Decode)),
    ("Generated ", list),
    ("Prompt bucket config (", |text| config(text, Prompt)),
    ("Decode bucket config (", |text| config(text, Decode)),
    ("[Warmup][", warm_up_line),
    ("Prompt warmup processing:", |text| progress_bar(text, Prompt)),
    ("Decode warmup processing:", |text| progress_bar(text, Decode)),
    ("Warmup finished in ", warmed_up),
    ("Skipping warmup", |_| Some(Message::WarmedUp { time: None, bytes: None })),
    ("Iteration(", iteration),
    ("non-default args: ", arguments),
    ("args: Namespace(", arguments),
    ("Chunked prefill is enabled with ", arguments),
    ("Using max model len ", |mut text| {
        Some(Message::Arguments(stated(|limits| limits.max_model_len = text.number())))
    }),
    ("LLM engine (", engine),
    ("Usable num_blocks: ", |mut text| limit(|limits| limits.num_blocks = text.number())),
    ("# HPU blocks: ", |mut text| text.number().map(Message::Blocks)),
    ("use_contiguous_pa: ", |text| limit(|limits| limits.contiguous_pa = boolean(text))),
    (" merged_prefill: ", |text| limit(|limits| limits.merged_prefill = boolean(text))),
    ("Merged prefill is enabled", |_| limit(|limits| limits.merged_prefill = Some(true))),
    // These variables default to the limits, whatever they are set to.
    ("VLLM_DECODE_BS_BUCKET_MAX=", |text| limit(|limits| limits.max_num_seqs = default(text))),
    ("VLLM_PROMPT_QUERY_BUCKET_STEP=", |text| limit(|limits| limits.block_size = default(text))),
    ("VLLM_PROMPT_QUERY_BUCKET_MAX=", |text| {
        limit(|limits| limits.max_num_batched_tokens = default(text))
    }),
    ("Received request ", |_| Some(Message::UserText)),
    (" prompt: ", |_| Some(Message::UserText)),
    ("Generated response ", |_| Some(Message::UserText)),
];

/// Numbers between commas, of which the first `len` were written.
#[derive(Debug, Default)]
struct Tuple {
    values: [u32; 5],
    len: usize,
}

impl Tuple {
    /// Reads a list in round or square brackets.
    fn bracketed(text: &mut Scanner<'_>) -> Option<Self> {
        text.expect("(").or_else(|| text.expect("["))?;
        Self::until_bracket(text)
    }

    fn until_bracket(text: &mut Scanner<'_>) -> Option<Self> {
        let mut tuple = Self::default();
        loop {
            *tuple.values.get_mut(tuple.len)? = text.number()?;
            tuple.len += 1;
            if !text.eat(",") {
                return text.expect(")").or_else(|| text.expect("]")).map(|()| tuple);
            }
        }
    }

    /// The fork leaves out a prompt's blocks, and a decode's query or repeats its blocks there.
    fn shape(&self, phase: Phase) -> Option<Shape> {
        let shape = match (phase, &self.values[..self.len]) {
            (Prompt, &[batch, query]) => Shape::new(batch, query, 0),
            (Prompt, &[batch, query, blocks]) => Shape::new(batch, query, blocks),
            (Decode, &[batch, blocks] | &[batch, _, blocks]) => Shape::new(batch, 1, blocks),
            _ => return None,
        };
        (shape.batch > 0 && shape.query > 0).then_some(shape)
    }
}

/// `'prompt', 2, 768, 16)`.
fn pass(mut text: Scanner<'_>, make: fn(Phase, Shape) -> Message) -> Option<Message> {
    let is_quote = |byte| b"'\"".contains(&byte);
    text.run(is_quote);
    let phase = match text.run(|byte| byte.is_ascii_lowercase() || b"_-".contains(&byte)) {
        b"prompt" | b"prefill" | b"prefix_prefill" => Prompt,
        b"decode" => Decode,
        // Unified attention spells its phase with three letters or dashes, or names its axes.
        [_, _, _] | b"query" => return Some(Message::Unified),
        _ => return Some(Message::Unrelated),
    };
    text.run(is_quote);
    text.expect(",")?;
    let mut shape = Tuple::until_bracket(&mut text)?.shape(phase)?;
    if phase == Prompt {
        // It is the length of the whole block list.
        shape.blocks = shape.blocks.div_ceil(shape.batch);
    }
    Some(make(phase, shape))
}

fn not_warmed(mut text: Scanner<'_>) -> Option<Message> {
    let rank = text.number::<u32>();
    if rank.is_some() {
        text.run(|byte| b",)( ".contains(&byte));
    }
    pass(text, Message::NotWarmed)
}

fn not_prepared(mut text: Scanner<'_>, phase: Phase) -> Option<Message> {
    let shape = Tuple::bracketed(&mut text)?.shape(phase)?;
    let added = text.after("new bucket:");
    let added = added.and_then(|mut text| Tuple::bracketed(&mut text)?.shape(phase));
    Some(Message::NotPrepared { phase, shape, added })
}

fn list(mut text: Scanner<'_>) -> Option<Message> {
    let (Some(count), kind) = (text.number::<usize>(), text.word()) else {
        return Some(Message::Unrelated);
    };
    let phase = match (kind, text.eat("buckets")) {
        (b"prompt" | b"prefix_prefill", true) => Prompt,
        (b"decode", true) => Decode,
        (b"unified", true) => return Some(Message::Unified),
        // The decode list repeats the speculative one.
        _ => return Some(Message::Unrelated),
    };
    let mut text = text.after(":").filter(|_| count <= Plan::MAX_BUCKETS)?;
    text.expect("[")?;
    let (mut buckets, mut axes) = (Vec::new(), 3);
    for _ in 0..count {
        let tuple = Tuple::bracketed(&mut text)?;
        buckets.push(tuple.shape(phase)?);
        axes = tuple.len;
        text.eat(",");
    }
    text.expect("]")?;
    Some(match kind {
        b"prefix_prefill" => Message::PrefixList(buckets),
        _ => Message::List { phase, buckets, axes },
    })
}

fn config(text: Scanner<'_>, phase: Phase) -> Option<Message> {
    let axis = |name| Tuple::bracketed(&mut text.after(name)?).filter(|axis| axis.len >= 3);
    let batch = axis("bs:")?;
    let config = Config {
        largest_batch: batch.values[2],
        query: axis("query:").map(|Tuple { values: [_, step, max, ..], .. }| (step, max)),
        exponential: batch.len == 4,
        by_length: axis("seq:").is_some(),
    };
    Some(Message::Config(phase, config))
}

/// `Graph/Prompt][3/40]`.
fn warm_up_line(mut text: Scanner<'_>) -> Option<Message> {
    text.eat("Graph/");
    let phase = match text.word() {
        b"Prompt" => Prompt,
        b"Decode" => Decode,
        _ => return Some(Message::Unrelated),
    };
    text.expect("][")?;
    let done = text.number::<u32>()?.checked_sub(1)?;
    text.expect("/")?;
    Some(Message::Progress { phase, done, total: text.number()?, elapsed: None })
}

/// ` 50%|█████     | 15/30 [01:00<01:00,`.
fn progress_bar(text: Scanner<'_>, phase: Phase) -> Option<Message> {
    let progress = || {
        let mut text = text.after("|")?.after("|")?;
        let done = text.number()?;
        let total = text.expect("/").and_then(|()| text.number())?;
        let elapsed = text.expect("[").and_then(|()| seconds(&mut text))?;
        let elapsed = text.eat("<").then_some(Duration::from_secs(elapsed.into()));
        Some(Message::Progress { phase, done, total, elapsed: Some(elapsed?) })
    };
    // Other output overwrites a bar all the time, which is no damage.
    progress().or(Some(Message::Unrelated))
}

/// `310 secs, allocated 2.5 GiB`.
fn warmed_up(mut text: Scanner<'_>) -> Option<Message> {
    let time = Duration::try_from_secs_f64(text.token()?).ok()?;
    let bytes = text.after("allocated").and_then(|mut text| {
        let (size, unit) = (text.token::<f64>()?, text.word());
        let power = ["B", "KiB", "MiB", "GiB", "TiB"].iter().position(|u| u.as_bytes() == unit)?;
        Some((size * 1024_f64.powi(power as i32)) as u64)
    });
    Some(Message::WarmedUp { time: Some(time), bytes })
}

/// `57): 1 context requests, 900 context tokens, 6 generation requests, 6 generation tokens`.
fn iteration(text: Scanner<'_>) -> Option<Message> {
    let Some(mut text) = text.after("context requests,") else { return Some(Message::Unrelated) };
    let prompt: u32 = text.number()?;
    let real = prompt.checked_add(text.after("generation requests,")?.number()?)?;
    Some(match real {
        0 => Message::Unrelated,
        _ => Message::Plain(Event::Tokens { real, padded: None, prompt: Some(prompt), steps: 1 }),
    })
}

/// A line that ends `| unpadded | padded | paddings | mode | count |`.
pub(super) fn table_row(line: &[u8]) -> Option<Message> {
    let mut cells = line.trim_ascii_end().strip_suffix(b"|")?.rsplit(|&byte| byte == b'|');
    let mut cell = || cells.next().map(<[u8]>::trim_ascii);
    let (steps, _mode, paddings) = (digits(cell()?)?, cell()?, digits(cell()?)?);
    let (padded, real) = (digits(cell()?)?, digits(cell()?)?);
    (real > 0 && padded.checked_sub(real)? == paddings).then_some(())?;
    let (real, padded) = (real.try_into().ok()?, Some(padded.try_into().ok()?));
    Some(Message::Plain(Event::Tokens { real, padded, prompt: None, steps }))
}

fn arguments(text: Scanner<'_>) -> Option<Message> {
    Some(Message::Arguments(LimitsBuilder {
        max_num_seqs: setting(text, "max_num_seqs"),
        max_num_batched_tokens: setting(text, "max_num_batched_tokens"),
        max_model_len: setting(text, "max_model_len"),
        block_size: setting(text, "block_size"),
        num_speculative_tokens: setting(text, "num_speculative_tokens"),
        ..LimitsBuilder::default()
    }))
}

fn engine(text: Scanner<'_>) -> Option<Message> {
    limit(|limits| {
        limits.max_model_len = setting(text, "max_seq_len");
        limits.num_speculative_tokens = setting(text, "num_spec_tokens");
    })
}

/// The number in `name=8` or `'name': 8`, but not in `other_name=8`.
fn setting(text: Scanner<'_>, name: &str) -> Option<u32> {
    memchr::memmem::find_iter(text.0, name).find_map(|at| {
        let mut rest = Scanner(&text.0[at + name.len()..]);
        let is_whole_name = !text.0[..at].ends_with(b"_");
        (is_whole_name && (rest.eat("=") || rest.eat("':"))).then(|| rest.number())?
    })
}

fn stated(set: impl FnOnce(&mut LimitsBuilder)) -> LimitsBuilder {
    let mut limits = LimitsBuilder::default();
    set(&mut limits);
    limits
}

fn limit(set: impl FnOnce(&mut LimitsBuilder)) -> Option<Message> {
    let limits = stated(set);
    let is_empty = limits == LimitsBuilder::default();
    Some(if is_empty { Message::Unrelated } else { Message::Limits(limits) })
}

fn boolean(mut text: Scanner<'_>) -> Option<bool> {
    match text.word() {
        b"True" => Some(true),
        b"False" => Some(false),
        _ => None,
    }
}

/// The second number of `16 (default:32)`.
fn default(text: Scanner<'_>) -> Option<u32> {
    text.after("(default:")?.number()
}
