//! Finds the messages in a log's lines, under whatever colours, prefixes and progress bars.

mod envelope;
mod grammar;
mod message;
mod replicas;
mod setup;

use std::borrow::Cow;

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};
use serde::Deserialize;

use self::envelope::Sender;
use self::grammar::{GRAMMAR, table_row};
use self::message::Message;
use self::replicas::Replicas;
use super::Visit;
use crate::lines::Lines;
use crate::scanner::Scanner;
use crate::{ReadError, Skip, Skipped};

#[derive(Debug)]
pub(super) struct Log {
    lines: Lines,
    finder: Finder,
    /// Whether any message was found.
    pub(super) recognised: bool,
}

impl Log {
    pub(super) fn new() -> Self {
        let openings = AhoCorasick::builder()
            .match_kind(MatchKind::LeftmostLongest)
            // Quicker to build than a DFA, and the search is done by the prefilter either way.
            .kind(Some(AhoCorasickKind::ContiguousNFA))
            .build(GRAMMAR.iter().map(|(opening, _)| opening))
            .expect("the patterns are few and constant");
        let finder = Finder { openings, replicas: Replicas::default() };
        Self { lines: Lines::default(), finder, recognised: false }
    }

    pub(super) fn push(&mut self, piece: &[u8], visit: Visit<'_>) -> Result<(), ReadError> {
        let Self { lines, finder, recognised } = self;
        lines.push(piece, |number, line| *recognised |= finder.read(number, line, visit))
    }

    /// Gives out the steps that nothing has shown to be warm-up.
    pub(super) fn release(&mut self, visit: Visit<'_>) {
        self.finder.replicas.release(visit);
    }

    pub(super) fn finish(&mut self, visit: Visit<'_>) {
        let Self { lines, finder, recognised } = self;
        lines.finish(|number, line| *recognised |= finder.read(number, line, visit));
        self.release(visit);
    }

    pub(super) fn skipped(&self) -> &Skipped {
        &self.finder.replicas.skipped
    }
}

/// A line as vLLM's JSON formatter, or a container runtime, writes it.
#[derive(Deserialize)]
struct JsonLine<'a> {
    #[serde(borrow, alias = "log", alias = "MESSAGE")]
    message: Cow<'a, str>,
    #[serde(borrow, default, rename = "processName")]
    process_name: Cow<'a, str>,
}

#[derive(Debug)]
struct Finder {
    openings: AhoCorasick,
    replicas: Replicas,
}

impl Finder {
    /// Returns whether the line holds a message.
    fn read(&mut self, number: u64, line: &[u8], visit: Visit<'_>) -> bool {
        let json = line.starts_with(b"{").then(|| serde_json::from_slice(line).ok()).flatten();
        let (line, sender) = match &json {
            Some(JsonLine { message, process_name }) => {
                (message.as_bytes(), Sender::of_process(process_name.as_bytes(), 0))
            }
            None => (line, Sender::default()),
        };
        let found = self.find(number, &undecorated(line), sender, visit);
        self.replicas.skipped.add(Skip::Unrelated, (!found).into());
        found
    }

    fn find(&mut self, number: u64, line: &[u8], mut sender: Sender, visit: Visit<'_>) -> bool {
        let mut openings = self.openings.find_iter(line).peekable();
        if openings.peek().is_none() {
            let row = table_row(line);
            return row.map(|row| self.replicas.apply(sender, &[], row, visit)).is_some();
        }
        let (mut found, mut header_start) = (false, 0);
        while let Some(opening) = openings.next() {
            let header = &line[header_start..opening.start()];
            sender.update(header);
            header_start = opening.end();
            let end = openings.peek().map_or(line.len(), |next| next.start());
            let (_, parse) = GRAMMAR[opening.pattern().as_usize()];
            match parse(Scanner(&line[opening.end()..end])) {
                Some(Message::UserText) => break,
                Some(Message::Unrelated) => continue,
                Some(message) => self.replicas.apply(sender, header, message, visit),
                None => self.replicas.skipped.add_malformed(number, opening.start() + 1),
            }
            found = true;
        }
        found
    }
}

/// Without colours, and without the no-break spaces of text copied from a web page.
fn undecorated(line: &[u8]) -> Cow<'_, [u8]> {
    // An escape, or the first byte of a no-break space.
    if memchr::memchr2(0x1b, 0xc2, line).is_none() {
        return line.into();
    }
    let plain = anstream::adapter::strip_bytes(line).into_vec();
    String::from_utf8_lossy(&plain).replace('\u{a0}', " ").into_bytes().into()
}
