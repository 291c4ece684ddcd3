//! Requests in order of arrival, however many there are and in whatever order they were read.

mod spool;

use std::io;
use std::num::NonZeroU32;
use std::time::Duration;

use self::spool::Spool;

/// Requests are sorted in batches of about this many bytes, and the batches merged on reading.
const BATCH_BYTES: usize = 16 << 20;

/// One request to a server.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Request {
    /// When it arrives, from any origin. A [`Trace`] keeps whole microseconds.
    pub arrival: Duration,
    /// The length of its prompt.
    pub prompt_tokens: u32,
    /// The tokens generated for it; 0 for an embedding.
    pub output_tokens: u32,
    /// A hash for each stretch of the prompt, if known. Equal leading hashes mean a shared prefix.
    pub prefix_hashes: Vec<u64>,
}

impl Request {
    /// A request that shares no prefix.
    pub const fn new(arrival: Duration, prompt_tokens: u32, output_tokens: u32) -> Self {
        Self { arrival, prompt_tokens, output_tokens, prefix_hashes: Vec::new() }
    }

    fn arrival_micros(&self) -> u64 {
        self.arrival.as_micros().try_into().unwrap_or(u64::MAX)
    }

    /// Orders requests that arrive together by their lengths alone, so that the order of a file's
    /// rows does not matter, and at random, so that short ones are not always first.
    fn tie_break(&self) -> u64 {
        let lengths = u64::from(self.prompt_tokens) << 32 | u64::from(self.output_tokens);
        lengths.wrapping_mul(0x9e37_79b9_7f4a_7c15)
    }
}

/// Requests in order of arrival, which can be read any number of times.
///
/// A large trace lives in a nameless temporary file, at about eight bytes a request plus its
/// prefix hashes, so memory does not grow with it.
#[derive(Debug)]
pub struct Trace {
    spool: Spool,
    len: u64,
    timed: bool,
    tokens_per_hash: NonZeroU32,
    concurrency: Option<NonZeroU32>,
}

impl Trace {
    /// Sorts `requests` by arrival. [`TraceBuilder`] has more options.
    ///
    /// # Errors
    ///
    /// If the temporary file of a large trace cannot be written.
    pub fn new(requests: impl IntoIterator<Item = Request>) -> Result<Self, SpoolError> {
        let mut builder = TraceBuilder::timed();
        requests.into_iter().try_for_each(|request| builder.push(request))?;
        builder.build()
    }

    /// The requests, with the first arriving at time zero.
    pub fn requests(&self) -> impl Iterator<Item = Result<Request, SpoolError>> {
        let mut origin = None;
        self.spool.merged().map(move |request| {
            let mut request = request?;
            request.arrival -= *origin.get_or_insert(request.arrival);
            Ok(request)
        })
    }

    /// The number of requests.
    pub fn len(&self) -> u64 {
        self.len
    }

    /// Whether there are no requests.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Whether the requests have arrival times. Without them all are waiting from the start.
    pub fn is_timed(&self) -> bool {
        self.timed
    }

    /// The prompt tokens that each prefix hash stands for.
    pub fn tokens_per_hash(&self) -> NonZeroU32 {
        self.tokens_per_hash
    }

    /// The most requests that the source's client had in flight, if it says.
    pub fn concurrency(&self) -> Option<NonZeroU32> {
        self.concurrency
    }
}

/// Collects the requests of a [`Trace`].
#[derive(Debug)]
pub struct TraceBuilder {
    trace: Trace,
    batch: Vec<Request>,
    batch_bytes: usize,
    /// The last request of the batch before.
    previous: Option<Request>,
}

impl TraceBuilder {
    /// For requests with arrival times, in any order.
    pub fn timed() -> Self {
        Self::new(true)
    }

    /// For requests without times, which keep the order that they are pushed in.
    pub fn untimed() -> Self {
        Self::new(false)
    }

    pub(crate) fn new(timed: bool) -> Self {
        let trace = Trace {
            spool: Spool::new(),
            len: 0,
            timed,
            tokens_per_hash: const { NonZeroU32::new(512).unwrap() },
            concurrency: None,
        };
        Self { trace, batch: Vec::new(), batch_bytes: 0, previous: None }
    }

    /// Sets the prompt tokens that each prefix hash stands for; 512 by default.
    #[must_use]
    pub fn tokens_per_hash(mut self, tokens: NonZeroU32) -> Self {
        self.trace.tokens_per_hash = tokens;
        self
    }

    /// Sets the most requests in flight; no limit by default.
    #[must_use]
    pub fn concurrency(mut self, most: Option<NonZeroU32>) -> Self {
        self.trace.concurrency = most;
        self
    }

    /// Adds a request.
    ///
    /// # Errors
    ///
    /// If the temporary file of a large trace cannot be written.
    #[inline]
    pub fn push(&mut self, mut request: Request) -> Result<(), SpoolError> {
        let micros = if self.trace.timed { request.arrival_micros() } else { 0 };
        request.arrival = Duration::from_micros(micros);
        self.trace.len += 1;
        self.batch_bytes += size_of::<Request>() + size_of_val(&*request.prefix_hashes);
        self.batch.push(request);
        if self.batch_bytes >= BATCH_BYTES {
            self.flush()?;
        }
        Ok(())
    }

    /// The finished trace.
    ///
    /// # Errors
    ///
    /// If the temporary file of a large trace cannot be written.
    pub fn build(mut self) -> Result<Trace, SpoolError> {
        self.flush()?;
        Ok(self.trace)
    }

    fn flush(&mut self) -> io::Result<()> {
        if self.trace.timed {
            self.batch.sort_by(spool::arrival_order);
        }
        let continues =
            self.previous.as_ref().zip(self.batch.first()).is_some_and(|(last, next)| {
                !self.trace.timed || spool::arrival_order(last, next).is_le()
            });
        if !continues {
            self.trace.spool.start_run();
        }
        self.trace.spool.append(&self.batch)?;
        self.previous = self.batch.pop();
        self.batch.clear();
        self.batch_bytes = 0;
        Ok(())
    }
}

/// The temporary file that holds a large trace failed.
#[derive(Debug, thiserror::Error)]
#[error("cannot keep the trace in a temporary file; set TMPDIR to a folder with free space")]
pub struct SpoolError(#[from] io::Error);
