//! What the targets for a server's log and profile have in common.

use snugfit_traffic::{Event, EventParser, ReadOptions, Skipped, read};

/// Checks that the events of `bytes` are sound and do not depend on how the bytes arrive.
pub fn check_stream(parser: fn() -> EventParser, bytes: &[u8]) {
    let whole = events(parser(), [bytes]);
    let piece = 1 + bytes.len() % 61;
    assert_eq!(events(parser(), bytes.chunks(piece)), whole, "in pieces of {piece}");
    whole.0.iter().for_each(check_event);

    // As `snugfit watch` follows a file that pauses and is rotated.
    let mut follower = EventParser::new();
    for (index, piece) in bytes.chunks(3 * piece).enumerate() {
        follower.push(piece, |event| check_event(&event)).expect("a short input");
        match index % 8 {
            7 => follower.finish(|event| check_event(&event)),
            _ => follower.catch_up(|event| check_event(&event)),
        }
    }

    // As the other commands read it.
    if let Err(error) = read(bytes, &ReadOptions::default()) {
        assert!(!error.to_string().is_empty());
    }
}

fn events<'a>(
    mut parser: EventParser,
    pieces: impl IntoIterator<Item = &'a [u8]>,
) -> (Vec<Event>, Skipped) {
    let mut events = Vec::new();
    for piece in pieces {
        parser.push(piece, |event| events.push(event)).expect("a short input");
    }
    parser.finish(|event| events.push(event));
    (events, parser.skipped())
}

fn check_event(event: &Event) {
    match *event {
        Event::Step { bucket: shape, .. }
        | Event::LateCompile { bucket: shape, .. }
        | Event::Miss { shape, .. } => assert!(shape.batch > 0 && shape.query > 0, "{event:?}"),
        Event::Tokens { real, padded, prompt, .. } => {
            assert!(prompt.unwrap_or(0) <= real && real <= padded.unwrap_or(real), "{event:?}");
        }
        _ => {}
    }
}
