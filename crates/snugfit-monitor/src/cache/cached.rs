//! The handle that a look-up returns.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::Guard;

use super::table::Table;

/// How a caller came by an executable, and how long that held it up.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    /// It was in the cache.
    Hit,
    /// This caller compiled it, before the cache was sealed.
    Compiled(Duration),
    /// This caller compiled it after the cache was sealed. Exactly one caller sees this for each
    /// late compile, so it is the place to feed a metric.
    Late(Duration),
    /// Another thread was compiling it, and this caller waited.
    Waited(Duration),
}

/// An executable borrowed from a [`ShapeCache`](crate::ShapeCache). Dereferences to it.
///
/// A handle blocks nobody, and stays valid if its shape is dropped from the cache. It is meant to
/// last for a step: while it lives, no shape that was cached beside it is freed either. To keep an
/// executable for longer, use [`Cached::to_arc`].
pub struct Cached<K, E> {
    // Borrowing the table instead of cloning the executable's `Arc` spares threads that run the
    // same shape from fighting over its reference count.
    pub(super) table: Guard<Arc<Table<K, E>>>,
    pub(super) slot: usize,
    pub(super) origin: Origin,
}

impl<K, E> Cached<K, E> {
    /// Whether the look-up was a hit, and if not, what it cost.
    pub fn origin(&self) -> Origin {
        self.origin
    }

    /// Shared ownership of the executable alone.
    pub fn to_arc(&self) -> Arc<E> {
        Arc::clone(self.table.executable(self.slot))
    }
}

impl<K, E> Deref for Cached<K, E> {
    type Target = E;

    #[inline]
    fn deref(&self) -> &E {
        self.table.executable(self.slot)
    }
}

impl<K, E: fmt::Debug> fmt::Debug for Cached<K, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cached").field("executable", &**self).field("origin", &self.origin).finish()
    }
}
