//! Reads what a running server writes, its log or its profile, as events.

mod event;
mod log;
mod profile;
mod record;

use std::mem;

pub use self::event::Event;
use self::log::Log;
use self::profile::Profile;
pub(crate) use self::record::Recorder;
pub use self::record::Server;
use crate::{Format, ReadError, Skipped};

/// The most steps that are held back while they could still turn out to be warm-up.
const MAX_HELD_STEPS: usize = 1 << 19;
/// How a profile goes on from any of its events.
const PROFILE_EVENT: &[u8] = b"{\"pid\"";

type Visit<'a> = &'a mut dyn FnMut(Event);

/// Turns the bytes of a vllm-gaudi or vLLM log, or of vllm-gaudi's profile, into [`Event`]s.
///
/// The bytes can be cut into pieces anywhere, so it can follow a growing file.
///
/// ```
/// use snugfit_traffic::bucketing::{Phase, Shape};
/// use snugfit_traffic::{Event, EventParser};
///
/// let (mut parser, mut events) = (EventParser::new(), Vec::new());
/// parser.push(b"WARNING Prompt bucket for (1, 3000, 70) ", |event| events.push(event))?;
/// parser.push(b"was not prepared\n", |event| events.push(event))?;
/// assert_eq!(events, [Event::Miss { phase: Phase::Prompt, shape: Shape::new(1, 3000, 70) }]);
/// # Ok::<(), snugfit_traffic::ReadError>(())
/// ```
#[derive(Debug)]
pub struct EventParser(State);

#[derive(Debug)]
enum State {
    /// Holds the first bytes, which are too few to tell by.
    Undecided(Vec<u8>),
    Log(Box<Log>),
    Profile(Box<Profile>),
}

impl Default for EventParser {
    fn default() -> Self {
        Self::new()
    }
}

impl EventParser {
    /// A parser that tells a log from a profile by the first bytes.
    pub fn new() -> Self {
        Self(State::Undecided(Vec::new()))
    }

    /// A parser for a log.
    pub fn log() -> Self {
        Self(State::Log(Box::new(Log::new())))
    }

    /// A parser for a profile.
    pub fn profile() -> Self {
        Self(State::Profile(Box::new(Profile::new())))
    }

    /// Reads the next bytes. A record that cannot be read is counted in [`skipped`](Self::skipped).
    ///
    /// # Errors
    ///
    /// If a record exceeds [`MAX_RECORD_BYTES`](crate::MAX_RECORD_BYTES). Only that record is
    /// lost, and the parser can be used further.
    pub fn push(&mut self, bytes: &[u8], mut visit: impl FnMut(Event)) -> Result<(), ReadError> {
        match &mut self.0 {
            State::Log(log) => log.push(bytes, &mut visit),
            State::Profile(profile) => profile.push(bytes, &mut visit),
            State::Undecided(start) => {
                start.extend_from_slice(bytes);
                let Some(is_profile) = is_profile(start) else { return Ok(()) };
                let start = mem::take(start);
                *self = if is_profile { Self::profile() } else { Self::log() };
                self.push(&start, visit)
            }
        }
    }

    /// Says that a growing file has nothing more for now.
    ///
    /// Warm-up is announced only at its end, so steps before any such sign are held back. This
    /// releases them, unless they look like warm-up.
    pub fn catch_up(&mut self, mut visit: impl FnMut(Event)) {
        match &mut self.0 {
            State::Log(log) => log.release(&mut visit),
            State::Profile(profile) => profile.catch_up(&mut visit),
            State::Undecided(_) => {}
        }
    }

    /// Ends the file. The parser can go on with the next one that the same server writes.
    pub fn finish(&mut self, mut visit: impl FnMut(Event)) {
        match &mut self.0 {
            State::Log(log) => log.finish(&mut visit),
            State::Profile(profile) => profile.finish(&mut visit),
            State::Undecided(start) => start.clear(),
        }
    }

    /// [`Format::Log`] or [`Format::Profile`], once something of either has been recognised.
    pub fn format(&self) -> Option<Format> {
        match &self.0 {
            State::Log(log) => log.recognised.then_some(Format::Log),
            State::Profile(profile) => profile.recognised.then_some(Format::Profile),
            State::Undecided(_) => None,
        }
    }

    /// What has been left out so far.
    pub fn skipped(&self) -> Skipped {
        match &self.0 {
            State::Log(log) => log.skipped().clone(),
            State::Profile(profile) => profile.skipped.clone(),
            State::Undecided(_) => Skipped::default(),
        }
    }
}

/// Whether `start` begins a profile, or `None` if it is too short to tell.
fn is_profile(start: &[u8]) -> Option<bool> {
    const WINDOW: usize = 256;
    let visible = start.iter().take(WINDOW).copied().filter(u8::is_ascii_graphic);
    let visible: Vec<u8> = visible.collect();
    let signs = [&b"[{"[..], PROFILE_EVENT];
    if signs.iter().any(|sign| visible.starts_with(sign)) {
        return Some(true);
    }
    let could_be = start.len() < WINDOW && signs.iter().any(|sign| sign.starts_with(&visible));
    (!could_be).then_some(false)
}
