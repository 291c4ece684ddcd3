//! Streams JSON objects that are too large to hold, one value at a time.

use std::cell::Cell;
use std::fmt;
use std::io::{self, BufReader, Read};

use serde::Deserializer;
use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::source::{BUFFER_BYTES, Source};
use crate::{Fault, MAX_RECORD_BYTES, ReadError};

/// Takes in the members of the objects.
pub(super) trait Members {
    /// The keys whose arrays are of interest. Others are passed over without a copy.
    const ARRAYS: &[&str];

    /// Takes the value of `key` or, if that is an array, each of its elements.
    fn value(&mut self, key: &str, json: &str) -> Result<(), Refusal>;

    fn end_object(&mut self) -> Result<(), ReadError>;
}

#[derive(Debug)]
pub(super) enum Refusal {
    /// A fault of the value, whose place is still to be added.
    Value(Fault),
    Input(ReadError),
}

impl From<Fault> for Refusal {
    fn from(fault: Fault) -> Self {
        Self::Value(fault)
    }
}

impl From<ReadError> for Refusal {
    fn from(error: ReadError) -> Self {
        Self::Input(error)
    }
}

/// The keys of the first object in `head`, as far as it goes.
pub(super) fn leading_keys(head: &[u8]) -> Vec<String> {
    struct Keys<'a>(&'a mut Vec<String>);

    impl<'de> Visitor<'de> for Keys<'_> {
        type Value = ();

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
            while let Some(key) = map.next_key()? {
                self.0.push(key);
                map.next_value::<IgnoredAny>()?;
            }
            Ok(())
        }
    }

    let mut keys = Vec::new();
    // The head usually ends in the middle of the object.
    let _ = serde_json::Deserializer::from_slice(head).deserialize_map(Keys(&mut keys));
    keys
}

/// Shows each object of `source`, from `offset` on, to `members`.
pub(super) fn read(
    source: &mut Source<'_>,
    offset: usize,
    members: &mut impl Members,
) -> Result<(), ReadError> {
    let first_line = 1 + memchr::memchr_iter(b'\n', &source.head[..offset]).count() as u64;
    let allowance = Cell::new(MAX_RECORD_BYTES);
    let text = Rationed { text: source.starting_at(offset).1, allowance: &allowance };
    let mut json =
        serde_json::Deserializer::from_reader(BufReader::with_capacity(BUFFER_BYTES, text));
    let mut walk = Walk { members, allowance: &allowance, key: String::new(), refusal: None };
    let error = loop {
        if let Err(error) = json.deserialize_map(Object(&mut walk)) {
            break error;
        }
        walk.members.end_object()?;
        match json.end() {
            Ok(()) => return Ok(()),
            Err(error) if error.is_io() => break error,
            Err(_) => {}
        }
    };
    let line = first_line + error.line().saturating_sub(1) as u64;
    Err(match walk.refusal {
        Some(Refusal::Input(error)) => error,
        Some(Refusal::Value(fault)) => {
            let (position, value) = (error.column(), "the value".to_owned());
            ReadError::BadValue { line, position, name: walk.key, value, fault }
        }
        None if allowance.get() == 0 => ReadError::RecordTooLong { line },
        None => ReadError::json(error, first_line, 0),
    })
}

/// Ends early unless its allowance is renewed, which bounds what one value can buffer.
struct Rationed<'a, R> {
    text: R,
    allowance: &'a Cell<usize>,
}

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let allowed = buffer.len().min(self.allowance.get());
        if allowed == 0 {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let length = self.text.read(&mut buffer[..allowed])?;
        self.allowance.set(self.allowance.get() - length);
        Ok(length)
    }
}

struct Walk<'a, M> {
    members: &'a mut M,
    allowance: &'a Cell<usize>,
    key: String,
    refusal: Option<Refusal>,
}

impl<M: Members> Walk<'_, M> {
    fn give<E: de::Error>(&mut self, json: &str) -> Result<(), E> {
        self.allowance.set(MAX_RECORD_BYTES);
        self.members.value(&self.key, json).map_err(|refusal| {
            self.refusal = Some(refusal);
            E::custom("refused")
        })
    }
}

struct Object<'w, 'a, M>(&'w mut Walk<'a, M>);

impl<'de, M: Members> Visitor<'de> for Object<'_, '_, M> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(key) = map.next_key()? {
            self.0.key = key;
            map.next_value_seed(Value(self.0))?;
        }
        Ok(())
    }
}

struct Value<'w, 'a, M>(&'w mut Walk<'a, M>);

impl<'de, M: Members> DeserializeSeed<'de> for Value<'_, '_, M> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de, M: Members> Visitor<'de> for Value<'_, '_, M> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut elements: A) -> Result<(), A::Error> {
        if M::ARRAYS.contains(&&*self.0.key) {
            while let Some(element) = elements.next_element::<Box<RawValue>>()? {
                self.0.give(element.get())?;
            }
        } else {
            while elements.next_element::<IgnoredAny>()?.is_some() {
                self.0.allowance.set(MAX_RECORD_BYTES);
            }
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<(), A::Error> {
        IgnoredAny.visit_map(map).map(|_| ())
    }

    fn visit_unit<E: de::Error>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_str<E: de::Error>(self, value: &str) -> Result<(), E> {
        self.0.give(value)
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<(), E> {
        self.0.give(&value.to_string())
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<(), E> {
        self.0.give(&value.to_string())
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<(), E> {
        self.0.give(&value.to_string())
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<(), E> {
        self.0.give(&value.to_string())
    }
}
