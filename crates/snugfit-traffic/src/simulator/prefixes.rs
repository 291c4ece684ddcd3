//! The prefix cache: shared runs of blocks, evicted least recently used first.

use std::hash::{Hash, Hasher};

use foldhash::HashMap;

use crate::Request;

pub(super) type SegmentId = usize;

/// Stands for the two ends of the circular list of idle segments.
const ENDS: SegmentId = 0;

/// Names a *segment*: the whole blocks of a prompt that end within one hashed stretch of it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Key {
    /// Of every stretch up to this one.
    hash: u64,
    start: u32,
    end: u32,
}

impl Hash for Key {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.hash);
    }
}

impl Key {
    /// Appends the segments of a prompt to `keys`.
    pub(super) fn split(request: &Request, per_hash: u32, block_size: u32, keys: &mut Vec<Self>) {
        // The last token is always computed, because its output is needed.
        let cacheable = u64::from(request.prompt_tokens - 1);
        let mut key = Self::default();
        for (&hash, stretches) in request.prefix_hashes.iter().zip(1..) {
            // SplitMix64's finaliser. Traces number their hashes 0, 1, 2, which needs mixing.
            key.hash = (key.hash ^ hash).wrapping_add(0x9e37_79b9_7f4a_7c15);
            key.hash = (key.hash ^ (key.hash >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
            key.hash = (key.hash ^ (key.hash >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
            let end = cacheable.min(stretches * u64::from(per_hash)) as u32 / block_size;
            if end > key.end {
                (key.start, key.end) = (key.end, end);
                keys.push(key);
            }
        }
    }

    /// The blocks from the start of the prompt to the end of this segment.
    pub(super) fn end(&self) -> u32 {
        self.end
    }

    pub(super) fn blocks(&self) -> u32 {
        self.end - self.start
    }
}

#[derive(Debug, Default)]
struct Segment {
    key: Key,
    users: u32,
    block_ids: Vec<u32>,
    /// Its neighbours while it is idle.
    older: SegmentId,
    newer: SegmentId,
}

#[derive(Debug)]
pub(super) struct Prefixes {
    by_key: HashMap<Key, SegmentId>,
    segments: Vec<Segment>,
    unused: Vec<SegmentId>,
    idle_blocks: u64,
}

impl Default for Prefixes {
    fn default() -> Self {
        let segments = vec![Segment::default()];
        Self { by_key: HashMap::default(), segments, unused: Vec::new(), idle_blocks: 0 }
    }
}

impl Prefixes {
    /// The cached blocks that no running request uses.
    pub(super) fn idle_blocks(&self) -> u64 {
        self.idle_blocks
    }

    /// The leading blocks of a prompt that a running request already holds.
    pub(super) fn blocks_in_use(&self, keys: &[Key]) -> u32 {
        let in_use =
            |key: &&Key| self.by_key.get(key).is_some_and(|&id| self.segments[id].users > 0);
        keys.iter().take_while(in_use).last().map_or(0, Key::end)
    }

    pub(super) fn block_ids(&self, id: SegmentId) -> &[u32] {
        &self.segments[id].block_ids
    }

    /// Starts to use a segment, if it is cached.
    pub(super) fn acquire(&mut self, key: &Key) -> Option<SegmentId> {
        let id = *self.by_key.get(key)?;
        if self.segments[id].users == 0 {
            self.unlink(id);
        }
        self.segments[id].users += 1;
        Some(id)
    }

    /// Caches a new segment with one user.
    pub(super) fn insert(&mut self, key: Key, block_ids: impl Iterator<Item = u32>) -> SegmentId {
        let id = self.unused.pop().unwrap_or_else(|| {
            self.segments.push(Segment::default());
            self.segments.len() - 1
        });
        let segment = &mut self.segments[id];
        (segment.key, segment.users) = (key, 1);
        segment.block_ids.clear();
        segment.block_ids.extend(block_ids);
        self.by_key.insert(key, id);
        id
    }

    /// Stops using a segment. Returns the blocks that became idle.
    pub(super) fn release(&mut self, id: SegmentId) -> u32 {
        self.segments[id].users -= 1;
        if self.segments[id].users > 0 {
            return 0;
        }
        let newest = std::mem::replace(&mut self.segments[ENDS].older, id);
        self.segments[newest].newer = id;
        let segment = &mut self.segments[id];
        (segment.older, segment.newer) = (newest, ENDS);
        self.idle_blocks += u64::from(segment.key.blocks());
        segment.key.blocks()
    }

    /// Forgets the segment that has been idle longest, and returns its blocks. There must be one.
    pub(super) fn evict(&mut self) -> &[u32] {
        let id = self.segments[ENDS].newer;
        self.unlink(id);
        self.by_key.remove(&self.segments[id].key);
        self.unused.push(id);
        self.block_ids(id)
    }

    fn unlink(&mut self, id: SegmentId) {
        let Segment { older, newer, key, .. } = self.segments[id];
        self.segments[older].newer = newer;
        self.segments[newer].older = older;
        self.idle_blocks -= u64::from(key.blocks());
    }
}
