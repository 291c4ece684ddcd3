//! A hash table that grows while other threads read it without locking.

use std::hash::{BuildHasher, Hash};
use std::sync::{Arc, OnceLock};

type Entry<K, E> = (K, Arc<E>);

/// An insert-only table with linear probing, always at least half empty.
///
/// A slot is written once, so readers need no lock. A copy-on-write map would do the same, but
/// would make warming up tens of thousands of shapes quadratic.
pub(super) struct Table<K, E> {
    slots: Box<[OnceLock<Entry<K, E>>]>,
    hasher: foldhash::fast::RandomState,
}

impl<K, E> Table<K, E> {
    pub(super) fn with_room_for(entries: usize) -> Self {
        let slots = (2 * entries).next_power_of_two().max(16);
        let slots = std::iter::repeat_with(OnceLock::new).take(slots).collect();
        Self { slots, hasher: foldhash::fast::RandomState::default() }
    }

    pub(super) fn has_room_for(&self, entries: usize) -> bool {
        2 * entries <= self.slots.len()
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = &Entry<K, E>> {
        self.slots.iter().filter_map(OnceLock::get)
    }

    /// The executable in a slot that [`find`](Self::find) or [`insert`](Self::insert) returned.
    #[inline]
    pub(super) fn executable(&self, slot: usize) -> &Arc<E> {
        &self.slots[slot].get().expect("a filled slot is never emptied").1
    }
}

impl<K: Eq + Hash, E> Table<K, E> {
    /// The slot that holds the shape, or else the empty one where it belongs.
    #[inline]
    pub(super) fn find(&self, shape: &K) -> Result<usize, usize> {
        let mask = self.slots.len() - 1;
        let mut slot = self.hasher.hash_one(shape) as usize & mask;
        loop {
            match self.slots[slot].get() {
                Some((held, _)) if held == shape => return Ok(slot),
                Some(_) => slot = (slot + 1) & mask,
                None => return Err(slot),
            }
        }
    }

    /// Adds an entry and gives its slot. Callers take turns, and check for room first.
    pub(super) fn insert(&self, shape: K, executable: Arc<E>) -> usize {
        let (Ok(slot) | Err(slot)) = self.find(&shape);
        self.slots[slot].get_or_init(|| (shape, executable));
        slot
    }

    /// A copy of the entries that `keep` accepts, with room for `entries` in all.
    pub(super) fn rebuilt(&self, entries: usize, keep: impl Fn(&K) -> bool) -> Self
    where
        K: Clone,
    {
        let table = Self::with_room_for(entries);
        for (shape, executable) in self.entries().filter(|(shape, _)| keep(shape)) {
            table.insert(shape.clone(), Arc::clone(executable));
        }
        table
    }
}
