//! Reads a whole log or profile. A log is also what an input in no other format is tried as.

use super::Input;
use super::source::Source;
use crate::scanner::Scanner;
use crate::server::Recorder;
use crate::{EventParser, ReadError};

/// Where the events start, if the JSON at `start`, whose first object has `keys`, is a profile.
pub(super) fn profile_start(head: &[u8], start: usize, keys: &[String]) -> Option<usize> {
    let has = |wanted| keys.iter().any(|key| key == wanted);
    if has("traceEvents") {
        // A PyTorch trace, with the profiler's events among its own.
        let events = Scanner(head).after("\"traceEvents\"")?.after("[")?;
        return Some(head.len() - events.0.len());
    }
    (has("ph") && has("name")).then_some(start)
}

pub(super) fn read(
    source: &mut Source<'_>,
    offset: usize,
    mut parser: EventParser,
) -> Result<Input, ReadError> {
    if source.head.starts_with(b"version https://git-lfs") {
        return Err(ReadError::LfsPointer);
    }
    // A log that was cut while it was written begins with zeros, and has none after them.
    let is_binary = source.head.iter().skip_while(|&&byte| byte == 0).any(|&byte| byte == 0);
    let mut unexamined = source.head.len();
    let mut recorder = Recorder::new();
    source.for_each_piece(offset, |piece| {
        if is_binary && unexamined == 0 && parser.format().is_none() {
            return Err(ReadError::NotText);
        }
        unexamined = unexamined.saturating_sub(piece.len());
        parser.push(piece, |event| recorder.record(event))?;
        recorder.check_size()
    })?;
    parser.finish(|event| recorder.record(event));
    let unknown = if is_binary { ReadError::NotText } else { ReadError::Unrecognised };
    let format = parser.format().ok_or(unknown)?;
    let (traffic, server) = recorder.finish(parser.skipped());
    Ok(Input { server, ..Input::of_steps(format, traffic) })
}
