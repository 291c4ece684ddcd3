//! The named arrays that a step hands to the model.

/// One `T` for each integer array of a step: its dimensions, its buffer, or the array itself.
///
/// An array that the [`Mode`](crate::Mode) does not use is empty. Below, the bucket is
/// (`batch`, `query`, `blocks`), and `N` is the id of the pad block, one past the cache's last.
/// `sequences` is `batch`, or `max_sequences` in merged prefill.
///
/// | Array | Prefill | Padding | Decode | Padding |
/// |---|---|---|---|---|
/// | `tokens`, `positions` | `batch` × `query` | −1 | `batch` × 1 | 0 |
/// | `slots` | `batch` × `query` | −1 | `batch` × 1 | the slots of block `N`, in turn |
/// | `logits_indices` | `sequences` | 0 | `batch` | 0 |
/// | `query_lens`, `context_lens` | `sequences` | 0 | empty | |
/// | `block_list` | `batch` × `blocks` | −1 | `blocks` | `N` |
/// | `block_groups` | empty | | `blocks` | −1 |
/// | `block_usage` | empty | | `blocks` | 1 |
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct StepInputs<T> {
    /// The new tokens' ids.
    pub tokens: T,
    /// Each new token's position in its sequence.
    pub positions: T,
    /// Where in the cache each new token's key and value go: block id × block size + offset.
    pub slots: T,
    /// Where in the flattened `tokens` to sample: each prompt's last token, or each decode row.
    pub logits_indices: T,
    /// Each sequence's number of new tokens.
    pub query_lens: T,
    /// Each sequence's number of computed tokens.
    pub context_lens: T,
    /// The ids of the blocks to read.
    pub block_list: T,
    /// The row that reads each listed block.
    pub block_groups: T,
    /// How many slots of each listed block its row may see.
    pub block_usage: T,
}

/// Builds a `StepInputs` by evaluating an expression for each field, in order.
macro_rules! each_field {
    ($inputs:expr, |$field:ident| $value:expr) => {
        each_field!($inputs, $field, $value, tokens positions slots logits_indices query_lens
            context_lens block_list block_groups block_usage)
    };
    ($inputs:expr, $field:ident, $value:expr, $($name:ident)*) => {{
        let StepInputs { $($name),* } = $inputs;
        StepInputs { $($name: { let $field = $name; $value }),* }
    }};
}

impl StepInputs<&'static str> {
    /// Each array's name, spelled as its field.
    pub const NAMES: Self = Self {
        tokens: "tokens",
        positions: "positions",
        slots: "slots",
        logits_indices: "logits_indices",
        query_lens: "query_lens",
        context_lens: "context_lens",
        block_list: "block_list",
        block_groups: "block_groups",
        block_usage: "block_usage",
    };
}

impl<T> StepInputs<T> {
    /// Borrows every field.
    pub fn each_ref(&self) -> StepInputs<&T> {
        each_field!(self, |field| field)
    }

    /// Borrows every field mutably.
    pub fn each_mut(&mut self) -> StepInputs<&mut T> {
        each_field!(self, |field| field)
    }

    /// Converts every field, in declaration order.
    pub fn map<U>(self, mut convert: impl FnMut(T) -> U) -> StepInputs<U> {
        each_field!(self, |field| convert(field))
    }

    /// Converts every field, in declaration order.
    ///
    /// # Errors
    /// The first error that `convert` returns.
    #[inline]
    pub fn try_map<U, E>(
        self,
        mut convert: impl FnMut(T) -> Result<U, E>,
    ) -> Result<StepInputs<U>, E> {
        Ok(each_field!(self, |field| convert(field)?))
    }

    /// Pairs each field with the same field of `other`.
    pub fn zip<U>(self, other: StepInputs<U>) -> StepInputs<(T, U)> {
        StepInputs {
            tokens: (self.tokens, other.tokens),
            positions: (self.positions, other.positions),
            slots: (self.slots, other.slots),
            logits_indices: (self.logits_indices, other.logits_indices),
            query_lens: (self.query_lens, other.query_lens),
            context_lens: (self.context_lens, other.context_lens),
            block_list: (self.block_list, other.block_list),
            block_groups: (self.block_groups, other.block_groups),
            block_usage: (self.block_usage, other.block_usage),
        }
    }
}

/// Yields the fields in declaration order.
impl<T> IntoIterator for StepInputs<T> {
    type Item = T;
    type IntoIter = std::array::IntoIter<T, 9>;

    fn into_iter(self) -> Self::IntoIter {
        [
            self.tokens,
            self.positions,
            self.slots,
            self.logits_indices,
            self.query_lens,
            self.context_lens,
            self.block_list,
            self.block_groups,
            self.block_usage,
        ]
        .into_iter()
    }
}
