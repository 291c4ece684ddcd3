//! Block ids, handed out lowest first and packed together when they scatter.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::cache::Seat;

/// vllm-gaudi's default for how far the highest id may exceed the number of blocks in use.
const DEFRAGMENT_THRESHOLD: usize = 32;

/// A place in a sequence's block table.
#[derive(Debug, Clone, Copy)]
pub(super) struct Owner {
    seat: u32,
    index: u32,
}

impl Owner {
    pub(super) fn new(seat: Seat, index: usize) -> Self {
        Self { seat: seat as u32, index: index as u32 }
    }

    pub(super) fn seat(self) -> Seat {
        self.seat as Seat
    }

    pub(super) fn index(self) -> usize {
        self.index as usize
    }
}

#[derive(Debug, Default)]
pub(super) struct BlockIds {
    /// For each id handed out so far. Free blocks and those of the prefix cache have no owner.
    owners: Vec<Option<Owner>>,
    free: BinaryHeap<Reverse<u32>>,
    /// One above the highest id that has an owner.
    top: usize,
}

impl BlockIds {
    pub(super) fn take(&mut self, owner: Option<Owner>) -> u32 {
        let Reverse(id) = self.free.pop().unwrap_or_else(|| {
            self.owners.push(None);
            Reverse(self.owners.len() as u32 - 1)
        });
        self.owners[id as usize] = owner;
        if owner.is_some() {
            self.top = self.top.max(id as usize + 1);
        }
        id
    }

    pub(super) fn free(&mut self, ids: &[u32]) {
        for &id in ids {
            self.owners[id as usize] = None;
            self.free.push(Reverse(id));
        }
        self.top = self.extent(|_| true) as usize;
    }

    /// One above the highest id whose owner is `chosen`.
    pub(super) fn extent(&self, chosen: impl Fn(Owner) -> bool) -> u32 {
        let highest = self.owners[..self.top].iter().rposition(|owner| owner.is_some_and(&chosen));
        highest.map_or(0, |id| id as u32 + 1)
    }

    /// Once the gaps pass the threshold, moves the highest blocks into them and reports each move.
    pub(super) fn defragment(&mut self, mut moved: impl FnMut(Owner, u32)) {
        let used = self.owners.len() - self.free.len();
        if self.top <= used + DEFRAGMENT_THRESHOLD + 1 {
            return;
        }
        while self.top > used
            && let Some(owner) = self.owners[self.top - 1]
        {
            moved(owner, self.take(Some(owner)));
            self.free(&[self.top as u32 - 1]);
        }
    }
}
