//! Sentences for a terminal.

use textwrap::{Options, WordSeparator, WordSplitter};

use crate::limits::Resolved;
use crate::output;

const WIDTH: usize = 100;

/// Lines that start with `lead` and continue under its end. Flags are never split.
pub(crate) fn paragraph(lead: &str, text: impl AsRef<str>) -> String {
    let indent = " ".repeat(lead.len());
    let options = Options::new(WIDTH)
        .initial_indent(lead)
        .subsequent_indent(&indent)
        .word_separator(WordSeparator::AsciiSpace)
        .word_splitter(WordSplitter::NoHyphenation)
        .break_words(false);
    textwrap::fill(text.as_ref(), options) + "\n"
}

/// Labels with their texts in a second column.
pub(crate) fn facts(facts: &[(&str, String)]) -> String {
    let width = facts.iter().map(|(label, _)| label.len() + 2).max().unwrap_or(0);
    facts.iter().map(|(label, text)| paragraph(&format!("{label:width$}"), text)).collect()
}

/// The limits and which of them are defaults, as the text of a fact.
pub(crate) fn limits(resolved: &Resolved) -> String {
    resolved.to_string().trim_start_matches("Limits: ").to_owned()
}

/// A count with its noun, whose plural ends in s.
pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", output::count(count), if count == 1 { "" } else { "s" })
}
