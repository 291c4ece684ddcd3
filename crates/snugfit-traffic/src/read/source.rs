//! Turns an input into UTF-8 with LF line ends, and keeps its beginning to recognise it by.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;

use crate::{MAX_RECORD_BYTES, ReadError};

const HEAD_BYTES: u64 = 1 << 20;
pub(super) const BUFFER_BYTES: usize = 128 << 10;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

pub(super) struct Source<'a> {
    /// The first mebibyte, or all there is.
    pub(super) head: Vec<u8>,
    rest: Box<dyn Read + 'a>,
}

impl<'a> Source<'a> {
    pub(super) fn open(mut input: impl Read + 'a) -> Result<Self, ReadError> {
        let mut magic = Vec::new();
        input.by_ref().take(2).read_to_end(&mut magic)?;
        let gzipped = magic == GZIP_MAGIC;
        let input = io::Cursor::new(magic).chain(input);
        let plain: Box<dyn Read> = if gzipped {
            Box::new(MultiGzDecoder::new(BufReader::with_capacity(BUFFER_BYTES, input)))
        } else {
            Box::new(input)
        };
        let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(plain);
        let mut rest = Box::new(LineFeeds { text, after_return: false });
        let mut head = Vec::new();
        rest.by_ref().take(HEAD_BYTES).read_to_end(&mut head)?;
        if head.trim_ascii().is_empty() && head.len() < HEAD_BYTES as usize {
            return Err(ReadError::Empty);
        }
        Ok(Self { head, rest })
    }

    /// Doubles the head, for a first record that is longer. Returns whether there was more text.
    pub(super) fn extend_head(&mut self) -> Result<bool, ReadError> {
        if self.head.len() >= MAX_RECORD_BYTES {
            return Err(ReadError::RecordTooLong { line: 1 });
        }
        let mut more = self.rest.by_ref().take(self.head.len() as u64);
        Ok(more.read_to_end(&mut self.head)? > 0)
    }

    /// The head from `offset` on, and all the text from there on.
    pub(super) fn starting_at(&mut self, offset: usize) -> (&[u8], impl Read) {
        let head = &self.head[offset..];
        (head, head.chain(&mut self.rest))
    }

    /// Shows the text from `offset` on to `visit`, a piece at a time.
    pub(super) fn for_each_piece(
        &mut self,
        offset: usize,
        mut visit: impl FnMut(&[u8]) -> Result<(), ReadError>,
    ) -> Result<(), ReadError> {
        let mut text = BufReader::with_capacity(BUFFER_BYTES, self.starting_at(offset).1);
        loop {
            let piece = text.fill_buf()?;
            if piece.is_empty() {
                return Ok(());
            }
            visit(piece)?;
            let length = piece.len();
            text.consume(length);
        }
    }
}

/// Replaces CRLF and CR with LF, so that every reader numbers lines as an editor does.
struct LineFeeds<R> {
    text: R,
    after_return: bool,
}

impl<R: Read> Read for LineFeeds<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let filled = self.text.read(buffer)?;
            let (mut read, mut kept) = (0, 0);
            while read < filled {
                if std::mem::take(&mut self.after_return) && buffer[read] == b'\n' {
                    read += 1;
                }
                let found = memchr::memchr(b'\r', &buffer[read..filled]);
                let end = found.map_or(filled, |at| read + at + 1);
                if read > kept {
                    buffer.copy_within(read..end, kept);
                }
                kept += end - read;
                read = end;
                if found.is_some() {
                    buffer[kept - 1] = b'\n';
                    self.after_return = true;
                }
            }
            if kept > 0 || filled == 0 {
                return Ok(kept);
            }
        }
    }
}
