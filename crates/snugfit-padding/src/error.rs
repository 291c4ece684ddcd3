//! Everything that can be wrong with rows, sequences, buckets and buffers.

/// Why something could not be padded.
///
/// After an error the contents of a caller's buffer are unspecified.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A caller's buffer is not the size of the array that goes into it.
    #[error(
        "the buffer for {array} has {len} elements, but the array is {dims:?}; pass a slice of exactly that size"
    )]
    BufferSize {
        /// The array's name.
        array: &'static str,
        /// The buffer's length.
        len: usize,
        /// The array's dimensions.
        dims: Vec<usize>,
    },

    /// An array is too large to allocate, or even to address.
    #[error("{array} of {dims:?} elements does not fit in memory; use a smaller width or bucket")]
    OutOfMemory {
        /// The array's name.
        array: &'static str,
        /// The array's dimensions.
        dims: Vec<usize>,
    },

    /// A setting that must be positive is zero.
    #[error("{setting} is 0; it must be at least 1")]
    Zero {
        /// The setting's name.
        setting: &'static str,
    },

    /// A row is longer than the width, and truncation was not asked for.
    #[error(
        "row {row} has {len} elements, but the width is {width}; widen it, or truncate with `Overflow::KeepStart` or `Overflow::KeepEnd`"
    )]
    RowTooLong {
        /// The row's index.
        row: usize,
        /// Its length.
        len: usize,
        /// The width.
        width: usize,
    },

    /// There are more rows than the batch size that they were to be padded to.
    #[error(
        "there are {rows} rows, but the batch size is {batch}; split them or raise the batch size"
    )]
    TooManyRows {
        /// The number of rows.
        rows: usize,
        /// The batch size.
        batch: usize,
    },

    /// A row's length does not fit the integer type that lengths were asked in.
    #[error("the length {len} does not fit in `{element}`; ask for lengths in a wider type")]
    LengthOverflow {
        /// The length.
        len: usize,
        /// The type's name.
        element: &'static str,
    },

    /// An M-RoPE axis does not have one position for each token.
    #[error(
        "the position axes of row {row} have lengths {lens:?}; each needs {tokens}, one for each token"
    )]
    AxisLength {
        /// The row's or sequence's index.
        row: usize,
        /// The length of each axis.
        lens: [usize; 3],
        /// The row's tokens.
        tokens: usize,
    },

    /// M-RoPE positions were not given for exactly the sequences of a step.
    #[error("there are {rows} rows of positions for {sequences} sequences; give one for each")]
    PositionRows {
        /// The rows of positions.
        rows: usize,
        /// The step's sequences.
        sequences: usize,
    },

    /// A number is beyond what a step's 32-bit indices can hold.
    #[error("{what} is {value}, but step inputs hold values up to {}; use a smaller one", i32::MAX)]
    IndexOverflow {
        /// What the number counts or names.
        what: &'static str,
        /// The number.
        value: u64,
    },

    /// A sequence brings no token to the step.
    #[error("sequence {sequence} has no new token; leave it out of the step")]
    NoTokens {
        /// The sequence's index in the batch.
        sequence: usize,
    },

    /// A block table ends before the sequence's last new token.
    #[error(
        "sequence {sequence} needs {needed} blocks for its {tokens} tokens, but its block table has {len}; allocate blocks for the new tokens first"
    )]
    BlockTableTooShort {
        /// The sequence's index in the batch.
        sequence: usize,
        /// Its computed and new tokens together.
        tokens: usize,
        /// The blocks that they fill.
        needed: usize,
        /// The table's length.
        len: usize,
    },

    /// A block table names a block outside the cache.
    #[error(
        "sequence {sequence} uses block {block}, but the cache has {num_blocks} blocks; ids must be below that"
    )]
    UnknownBlock {
        /// The sequence's index in the batch.
        sequence: usize,
        /// The block's id.
        block: u32,
        /// The blocks in the cache.
        num_blocks: u32,
    },

    /// Contiguous decode gives each block one owner, so a second reader would lose its context.
    #[error(
        "block {block} is used twice, the second time by sequence {sequence}, but contiguous decode allows one use; use paged decode with shared prefixes"
    )]
    SharedBlock {
        /// The index of the sequence with the second use.
        sequence: usize,
        /// The block's id.
        block: u32,
    },

    /// The rows of one speculating sequence share its blocks, which contiguous decode cannot express.
    #[error(
        "sequence {sequence} has {tokens} new tokens, but contiguous decode allows 1; use paged decode with speculation"
    )]
    ContiguousSpeculation {
        /// The sequence's index in the batch.
        sequence: usize,
        /// Its new tokens.
        tokens: usize,
    },

    /// A merged prefill has more sequences than its per-sequence arrays have entries.
    #[error(
        "the step has {sequences} sequences, but `max_sequences` is {max_sequences}; split the step or raise the limit"
    )]
    TooManySequences {
        /// The sequences in the batch.
        sequences: usize,
        /// The limit given in [`Mode::MergedPrefill`](crate::Mode::MergedPrefill).
        max_sequences: u32,
    },

    /// The bucket is smaller than the step on some axis.
    #[error(
        "a step of (batch, query, blocks) = {shape:?} does not fit bucket {bucket:?}; choose a bucket at least as large on every axis"
    )]
    BucketTooSmall {
        /// The step's real shape.
        shape: [u32; 3],
        /// The bucket.
        bucket: [u32; 3],
    },

    /// A prefill step was asked for a block mapping.
    #[error("only decode steps have a block mapping; use the attention mask in prefill")]
    NoBlockMapping,

    /// A decode step was given a prompt bucket.
    #[error("bucket {bucket:?} has a query length other than 1; decode needs a decode bucket")]
    NotADecodeBucket {
        /// The bucket.
        bucket: [u32; 3],
    },
}
