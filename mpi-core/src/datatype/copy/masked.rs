//! Copies small items 64 bytes at a time with AVX-512. Masks keep every load and store off the holes.

use std::arch::x86_64::*;

use super::{Ends, PACK, Places, Row, Shape, UNPACK};

/// Whether this processor can, and it saves moves: an item has several runs, or a vector holds several
/// items. Runs of 8 or 16 bytes move as fast without.
pub(super) fn suits(item: &Shape, row: &Row<impl Places>) -> bool {
    let saves = || !item.is_run() || (!matches!(item.size, 8 | 16) && group(item.mask, row) > 1);
    item.mask != 0 && saves() && is_x86_feature_detected!("avx512vbmi2")
}

/// How many items to take at once. A short row would not repay the joining of their masks.
fn group(mask: u64, row: &Row<impl Places>) -> usize {
    let apart = row.stride >= (64 - mask.leading_zeros()) as isize && row.step == mask.count_ones() as usize;
    if apart && row.count >= 32 { mask.leading_zeros() as usize / row.stride.cast_unsigned() + 1 } else { 1 }
}

impl<const WAY: u8> Ends<WAY> {
    /// Copies whole items that have the bytes of `mask`, where that [`suits`] them.
    #[target_feature(enable = "avx512vbmi2,popcnt")]
    pub(super) unsafe fn masked(self, mask: u64, row: &Row<impl Places>) {
        let mut done = 0;
        for group in [group(mask, row), 1] {
            let spread = (0..group).fold(0, |all, i| all | mask << (i.cast_signed() * row.stride));
            let packed = !0 >> spread.count_zeros();
            let [load, store] = [UNPACK, PACK].map(|way| if WAY == way { packed } else { spread });
            while done + group <= row.count {
                let (from, to) = self.nth(row, done).route();
                // SAFETY: the masks name the bytes of `group` items of the row, and no others are touched.
                unsafe {
                    let bytes = _mm512_maskz_loadu_epi8(load, from.cast());
                    let bytes = if WAY == PACK { _mm512_maskz_compress_epi8(load, bytes) } else { bytes };
                    let bytes = if WAY == UNPACK { _mm512_maskz_expand_epi8(store, bytes) } else { bytes };
                    _mm512_mask_storeu_epi8(to.cast(), store, bytes);
                }
                done += group;
            }
        }
    }
}
