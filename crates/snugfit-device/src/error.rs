//! What can go wrong on the way to and from a device.

use crate::{ArraySpec, DType};

/// A refused or failed device operation.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An array has more than [`ArraySpec::MAX_RANK`] dimensions.
    #[error(
        "an array of {rank} dimensions is beyond the limit of {}; merge neighbouring dimensions",
        ArraySpec::MAX_RANK
    )]
    TooManyDimensions {
        /// The number of dimensions asked for.
        rank: usize,
    },
    /// An array's size does not fit in an address.
    #[error("{dtype}{dims:?} is beyond the limit of {} bytes; check the dimensions", isize::MAX)]
    TooLarge {
        /// The element type.
        dtype: DType,
        /// The dimensions asked for.
        dims: Vec<usize>,
    },
    /// An array is larger than the staging area or buffer that should hold it.
    #[error(
        "{spec} takes {} bytes, but the {holder} holds {capacity}; create it for the largest array",
        spec.bytes()
    )]
    DoesNotFit {
        /// The array.
        spec: Box<ArraySpec>,
        /// `"staging area"` or `"buffer"`.
        holder: &'static str,
        /// The holder's size in bytes.
        capacity: usize,
    },
    /// Two arrays differ in element type or dimensions.
    #[error("expected {expected} but found {found}; type and dimensions must be the same")]
    Mismatch {
        /// The destination's array.
        expected: Box<ArraySpec>,
        /// The source's array.
        found: Box<ArraySpec>,
    },
    /// A buffer was used with another element type than its own.
    #[error("the buffer holds {expected}, not {found}; convert the values on the host")]
    WrongType {
        /// The buffer's element type.
        expected: DType,
        /// The type that it was used with.
        found: DType,
    },
    /// A slice has more or fewer elements than its array.
    #[error("{spec} has {} elements, but the slice has {found}; pass the whole array", spec.elements())]
    WrongLength {
        /// The array.
        spec: Box<ArraySpec>,
        /// The slice's length.
        found: usize,
    },
    /// A row update names a row that the buffer lacks. A scalar has none.
    #[error("row {row} is outside a buffer of {rows} rows; rows count from 0")]
    RowOutOfRange {
        /// The first such row in the list.
        row: usize,
        /// The buffer's first dimension.
        rows: usize,
    },
    /// A staging area was uploaded before anything was written to it.
    #[error("the staging area holds no array; call `write` on it first")]
    NothingStaged,
    /// A buffer or staging area was passed to another device than the one that made it.
    #[error("the {holder} belongs to another device; create it on the device that uses it")]
    ForeignDevice {
        /// What was passed, such as `"buffer"`.
        holder: &'static str,
    },
    /// Device memory or pinned host memory ran out.
    #[error("{device} has no room for {bytes} more bytes; free some, or use smaller buckets")]
    OutOfMemory {
        /// The device's name.
        device: String,
        /// The size asked for.
        bytes: usize,
    },
    /// An asynchronous copy failed after it was queued.
    #[error("a copy to the device failed; upload the whole buffer again")]
    CopyFailed,
    /// The back end's own error, which can be downcast to the `Error` of its crate.
    #[error(transparent)]
    Backend(Box<dyn std::error::Error + Send + Sync>),
}
