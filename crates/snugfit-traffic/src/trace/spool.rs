//! An external merge sort: sorted batches of requests go in, one sorted stream comes out.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;
use std::{iter, slice};

use tempfile::SpooledTempFile;

use super::Request;

/// The store moves from memory to a file at this size.
const MEMORY_BYTES: usize = 16 << 20;
/// Requests are written and read back in pages of about this size.
const PAGE_BYTES: usize = 64 << 10;

pub(super) fn arrival_order(a: &Request, b: &Request) -> Ordering {
    (a.arrival.cmp(&b.arrival))
        .then_with(|| a.tie_break().cmp(&b.tie_break()))
        .then_with(|| a.prefix_hashes.cmp(&b.prefix_hashes))
}

#[derive(Debug)]
pub(super) struct Spool {
    store: Mutex<SpooledTempFile>,
    bytes: u64,
    /// The pages of each run of requests that is in order. Sorted input makes a single run.
    runs: Vec<Vec<Range<u64>>>,
}

impl Spool {
    pub(super) fn new() -> Self {
        Self { store: Mutex::new(SpooledTempFile::new(MEMORY_BYTES)), bytes: 0, runs: Vec::new() }
    }

    /// Makes the next requests the start of a new run.
    pub(super) fn start_run(&mut self) {
        self.runs.push(Vec::new());
    }

    /// Adds `requests` to the latest run, whose order they must continue.
    pub(super) fn append(&mut self, requests: &[Request]) -> io::Result<()> {
        let store = self.store.get_mut().unwrap_or_else(PoisonError::into_inner);
        let Some(run) = self.runs.last_mut() else { return Ok(()) };
        let mut page = Vec::new();
        let mut requests = requests.iter().peekable();
        while requests.peek().is_some() {
            let mut previous = 0;
            while let Some(request) = requests.next_if(|_| page.len() < PAGE_BYTES) {
                encode(request, &mut previous, &mut page)?;
            }
            store.write_all(&page)?;
            let start = self.bytes;
            self.bytes += page.len() as u64;
            run.push(start..self.bytes);
            page.clear();
        }
        Ok(())
    }

    /// Every request, in order.
    pub(super) fn merged(&self) -> impl Iterator<Item = io::Result<Request>> {
        let mut unopened = self.runs.iter();
        let mut heads = BinaryHeap::new();
        let mut next = move || {
            for pages in unopened.by_ref() {
                let mut rest = Run { pages: pages.iter(), page: Vec::new(), read: 0, previous: 0 };
                heads.extend(rest.next(self)?.map(|request| Head { request, rest }));
            }
            let Some(mut head) = heads.peek_mut() else { return Ok(None) };
            Ok(Some(match head.rest.next(self)? {
                Some(following) => std::mem::replace(&mut head.request, following),
                None => PeekMut::pop(head).request,
            }))
        };
        iter::from_fn(move || next().transpose())
    }
}

/// A position in one run.
struct Run<'a> {
    pages: slice::Iter<'a, Range<u64>>,
    page: Vec<u8>,
    read: usize,
    previous: u64,
}

impl Run<'_> {
    fn next(&mut self, spool: &Spool) -> io::Result<Option<Request>> {
        if self.read == self.page.len() {
            let Some(range) = self.pages.next() else { return Ok(None) };
            let mut store = spool.store.lock().unwrap_or_else(PoisonError::into_inner);
            self.page.resize((range.end - range.start) as usize, 0);
            store.seek(SeekFrom::Start(range.start))?;
            store.read_exact(&mut self.page)?;
            (self.read, self.previous) = (0, 0);
        }
        let mut unread = &self.page[self.read..];
        let request = decode(&mut unread, &mut self.previous).map_err(io::Error::other)?;
        self.read = self.page.len() - unread.len();
        Ok(Some(request))
    }
}

/// A run and its next request. The earliest is the greatest, for a max-heap.
struct Head<'a> {
    request: Request,
    rest: Run<'a>,
}

impl Ord for Head<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        arrival_order(&other.request, &self.request)
    }
}

impl PartialOrd for Head<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Head<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.request == other.request
    }
}

impl Eq for Head<'_> {}

/// Times are stored as the gap since the `previous` request of the page, which keeps them short.
fn encode(request: &Request, previous: &mut u64, page: &mut Vec<u8>) -> io::Result<()> {
    let arrival = request.arrival_micros();
    let fields = [
        arrival - std::mem::replace(previous, arrival),
        request.prompt_tokens.into(),
        request.output_tokens.into(),
        request.prefix_hashes.len() as u64,
    ];
    for &value in fields.iter().chain(&request.prefix_hashes) {
        leb128::write::unsigned(page, value)?;
    }
    Ok(())
}

fn decode(page: &mut &[u8], previous: &mut u64) -> Result<Request, leb128::read::Error> {
    let mut field = || leb128::read::unsigned(page);
    *previous += field()?;
    let mut request = Request::new(Duration::from_micros(*previous), field()? as _, field()? as _);
    request.prefix_hashes.resize(field()? as usize, 0);
    for hash in &mut request.prefix_hashes {
        *hash = field()?;
    }
    Ok(request)
}
