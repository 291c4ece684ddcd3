//! The KV cache: what fits, what is shared and, when asked for, which blocks each sequence has.

use std::num::NonZeroU32;

use snugfit_bucketing::{Limits, Phase};

use super::block_ids::{BlockIds, Owner};
use super::prefixes::{Key, Prefixes, SegmentId};
use crate::Request;

/// The place of a running request, reused after it ends.
pub(super) type Seat = usize;

/// Why a request has to wait.
#[derive(Debug)]
pub(super) enum Refusal {
    Full,
    /// It fits only by sharing more than the sharing factor allows.
    Sharing,
}

/// The blocks set aside for one request.
#[derive(Debug, Default)]
struct Lease {
    segments: Vec<SegmentId>,
    /// The blocks of `segments`, which come first in its table.
    shared: u32,
    total: u32,
    /// Filled only when ids are tracked.
    table: Vec<u32>,
}

/// Everything here counts blocks of decode's size.
#[derive(Debug)]
pub(super) struct Cache {
    limits: Limits,
    tokens_per_hash: NonZeroU32,
    capacity: u64,
    /// Blocks that running requests hold or will need, counting a shared one once.
    pinned: u64,
    /// The same, counting a shared one for each user.
    referenced: u64,
    leases: Vec<Lease>,
    free_seats: Vec<Seat>,
    prefixes: Prefixes,
    ids: Option<BlockIds>,
    /// The segments of the request being admitted.
    keys: Vec<Key>,
}

impl Cache {
    pub(super) fn new(limits: &Limits, tokens_per_hash: NonZeroU32, with_tables: bool) -> Self {
        Self {
            limits: *limits,
            tokens_per_hash,
            capacity: limits.cache_blocks(Phase::Decode).into(),
            pinned: 0,
            referenced: 0,
            leases: Vec::new(),
            free_seats: Vec::new(),
            prefixes: Prefixes::default(),
            ids: (with_tables || limits.contiguous_pa).then(BlockIds::default),
            keys: Vec::new(),
        }
    }

    /// The number of running requests.
    pub(super) fn occupied(&self) -> usize {
        self.leases.len() - self.free_seats.len()
    }

    pub(super) fn table(&self, seat: Seat) -> &[u32] {
        &self.leases[seat].table
    }

    /// Sets aside room for `peak_tokens`. Returns the seat and the prompt tokens already cached.
    pub(super) fn admit(
        &mut self,
        request: &Request,
        peak_tokens: u32,
    ) -> Result<(Seat, u32), Refusal> {
        let block_size = self.limits.block_size_for(Phase::Decode);
        let total = peak_tokens.next_multiple_of(self.limits.block_size).div_ceil(block_size);
        self.keys.clear();
        // Contiguous attention gives a block one owner, so it turns prefix caching off.
        if !self.limits.contiguous_pa {
            Key::split(request, self.tokens_per_hash.get(), block_size, &mut self.keys);
        }
        let newly_pinned = u64::from(total - self.prefixes.blocks_in_use(&self.keys));
        if self.pinned + newly_pinned > self.capacity {
            return Err(Refusal::Full);
        }
        let most_referenced = self.capacity * u64::from(self.limits.sharing_factor);
        if self.referenced + u64::from(total) > most_referenced {
            return Err(Refusal::Sharing);
        }
        self.pinned += newly_pinned;
        self.referenced += u64::from(total);

        let seat = self.free_seats.pop().unwrap_or_else(|| {
            self.leases.push(Lease::default());
            self.leases.len() - 1
        });
        let lease = &mut self.leases[seat];
        (lease.total, lease.shared) = (total, self.keys.last().map_or(0, Key::end));
        lease.segments.extend(self.keys.iter().map_while(|key| self.prefixes.acquire(key)));
        let (hits, misses) = self.keys.split_at(lease.segments.len());
        while self.pinned + self.prefixes.idle_blocks() > self.capacity {
            let evicted = self.prefixes.evict();
            if let Some(ids) = &mut self.ids {
                ids.free(evicted);
            }
        }
        // Prompts run in order, so these are computed before any later request can read them.
        for &key in misses {
            let ids = self.ids.as_mut().map(|ids| (0..key.blocks()).map(|_| ids.take(None)));
            lease.segments.push(self.prefixes.insert(key, ids.into_iter().flatten()));
        }
        if self.ids.is_some() {
            lease.table.extend(lease.segments.iter().flat_map(|&id| self.prefixes.block_ids(id)));
        }
        Ok((seat, hits.last().map_or(0, Key::end) * block_size))
    }

    /// Gives a sequence the blocks for its first `tokens` tokens.
    #[inline]
    pub(super) fn grow(&mut self, seat: Seat, tokens: u32) {
        if let Some(ids) = &mut self.ids {
            let table = &mut self.leases[seat].table;
            let missing = table.len()..self.limits.blocks_for(Phase::Decode, tokens) as usize;
            table.extend(missing.map(|index| ids.take(Some(Owner::new(seat, index)))));
        }
    }

    pub(super) fn release(&mut self, seat: Seat) {
        let lease = &mut self.leases[seat];
        self.referenced -= u64::from(lease.total);
        self.pinned -= u64::from(lease.total - lease.shared);
        // Last first, so that a prefix is evicted from its end.
        for segment in lease.segments.drain(..).rev() {
            self.pinned -= u64::from(self.prefixes.release(segment));
        }
        if let Some(ids) = &mut self.ids {
            ids.free(&lease.table[lease.shared as usize..]);
            lease.table.clear();
        }
        self.free_seats.push(seat);
    }

    /// Under contiguous attention, packs the blocks as vllm-gaudi does before a step.
    pub(super) fn defragment(&mut self) {
        if self.limits.contiguous_pa
            && let Some(ids) = &mut self.ids
        {
            ids.defragment(|owner, id| self.leases[owner.seat()].table[owner.index()] = id);
        }
    }

    /// The highest block id of the chosen seats, plus one.
    pub(super) fn extent(&self, chosen: impl Fn(Seat) -> bool) -> u32 {
        self.ids.as_ref().map_or(0, |ids| ids.extent(|owner| chosen(owner.seat())))
    }
}
