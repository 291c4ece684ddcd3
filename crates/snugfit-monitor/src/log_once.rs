//! A bounded memory of which messages have been logged.

use std::borrow::Borrow;
use std::collections::VecDeque;
use std::sync::Mutex;

use crate::{Rank, lock};

const CAPACITY: usize = 128;

/// Suppresses repeats of a message, by a key that you choose.
///
/// It remembers the 128 keys seen most recently. Keep anything that varies, such as an elapsed
/// time, out of the key.
///
/// ```
/// let once = snugfit_monitor::LogOnce::<String>::default();
/// assert!(once.should_log("no fused attention"));
/// assert!(!once.should_log("no fused attention"));
/// ```
#[derive(Debug)]
pub struct LogOnce<K> {
    /// Most recent first.
    seen: Mutex<VecDeque<K>>,
    rank: Rank,
}

impl<K> LogOnce<K> {
    /// Logs only if this is its node's first rank, so that a node says each thing once.
    pub fn for_rank(rank: Rank) -> Self {
        Self { seen: Mutex::default(), rank }
    }

    /// Whether to log the message with this key now. A repeat does not allocate.
    pub fn should_log<Q>(&self, key: &Q) -> bool
    where
        K: Borrow<Q>,
        Q: ToOwned<Owned = K> + Eq + ?Sized,
    {
        if !self.rank.logs() {
            return false;
        }
        let mut seen = lock(&self.seen);
        let index = seen.iter().position(|held| held.borrow() == key);
        let key = index.and_then(|index| seen.remove(index)).unwrap_or_else(|| key.to_owned());
        seen.truncate(CAPACITY - 1);
        seen.push_front(key);
        index.is_none()
    }
}

impl<K> Default for LogOnce<K> {
    fn default() -> Self {
        Self::for_rank(Rank::default())
    }
}
