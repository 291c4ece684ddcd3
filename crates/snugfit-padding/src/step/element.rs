//! The integer type of a step's arrays, and the inner loops that write runs of it.

/// An integer type that step inputs can be written in: `i32` or `i64`.
pub trait Element: Copy + From<i32> + Into<i64> {}

impl<T: Copy + From<i32> + Into<i64>> Element for T {}

/// Token ids are below this.
pub(super) const TOKEN_LIMIT: u32 = 1 << 31;

/// Converts a count or an index that is known to be below 2³¹.
#[inline]
pub(super) fn element<I: Element>(value: usize) -> I {
    I::from(value as i32)
}

/// Writes `first`, `first + 1` and so on.
#[inline]
pub(super) fn count_from<I: Element>(out: &mut [I], first: usize) {
    // Counting in 32 bits lets the compiler use twice the vector lanes.
    for (out, value) in out.iter_mut().zip(first as u32..) {
        *out = I::from(value as i32);
    }
}

/// Copies ids unchecked. Those from 2³¹ up turn negative, which [`all_below`] then finds.
///
/// Block tables are short and of any length. As `memcpy` does, this covers each with overlapping
/// chunks of a fixed size, which leaves no last few elements to loop over.
#[inline(always)]
pub(super) fn copy_ids<I: Element>(out: &mut [I], ids: &[u32]) {
    #[inline(always)]
    fn chunk<const N: usize, I: Element>(out: &mut [I], ids: &[u32], at: usize) {
        let ids = &ids[at..][..N];
        out[at..][..N].copy_from_slice(&std::array::from_fn::<_, N, _>(|i| I::from(ids[i] as i32)));
    }
    let out = &mut out[..ids.len()];
    match ids.len() {
        0 => {}
        len @ 1..4 => {
            for at in [0, len / 2, len - 1] {
                chunk::<1, _>(out, ids, at);
            }
        }
        len @ 4..16 => {
            for at in [0, 4, 8, 12] {
                chunk::<4, _>(out, ids, at.min(len - 4));
            }
        }
        len => {
            for (out, ids) in out.chunks_exact_mut(16).zip(ids.chunks_exact(16)) {
                chunk::<16, _>(out, ids, 0);
            }
            chunk::<16, _>(out, ids, len - 16);
        }
    }
}

/// Whether all the copied ids are in `0..limit`, for a `limit` of at most 2³¹.
#[inline]
pub(super) fn all_below<I: Element>(ids: &[I], limit: u32) -> bool {
    // Gathering sign bits vectorises well on any processor, which an unsigned maximum does not.
    let (mut any_id, mut every_difference) = (0, -1);
    for &id in ids {
        let id = id.into() as i32;
        any_id |= id;
        every_difference &= id.wrapping_sub_unsigned(limit);
    }
    any_id >= 0 && every_difference < 0
}
