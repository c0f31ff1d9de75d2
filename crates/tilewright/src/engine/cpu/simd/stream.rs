//! Copies of runs that are too many for the caches.

use super::CACHE_LINE;

/// Copies `from` to `to`, while asking for as many bytes at `ahead`, which may be any address. One core cannot keep
/// enough reads in flight without that. With `is_streaming`, the stores pass the caches by, which saves reading `to`
/// first, and the thread must call [`finish_streaming`] before anything else uses `to`.
#[inline]
pub(in crate::engine::cpu) fn copy_ahead(from: &[u8], to: &mut [u8], ahead: *const u8, is_streaming: bool) {
    let head = to.as_ptr().align_offset(CACHE_LINE).min(to.len());
    to[..head].copy_from_slice(&from[..head]);
    let ((from, from_tail), (to, to_tail)) =
        (from[head..].as_chunks::<CACHE_LINE>(), to[head..].as_chunks_mut::<CACHE_LINE>());
    for (index, (from, to)) in from.iter().zip(to).enumerate() {
        super::prefetch(ahead.wrapping_add(index * CACHE_LINE));
        #[cfg(target_arch = "x86_64")]
        if is_streaming {
            use std::arch::x86_64::{__m128i, _mm_stream_si128};
            for (part, value) in bytemuck::cast::<_, [__m128i; 4]>(*from).into_iter().enumerate() {
                // SAFETY: every x86-64 processor has SSE2, and `to` is a whole, aligned cache line.
                unsafe { _mm_stream_si128(to.as_mut_ptr().cast::<__m128i>().add(part), value) };
            }
            continue;
        }
        *to = *from;
    }
    to_tail.copy_from_slice(from_tail);
    let _ = is_streaming;
}

/// Orders this thread's streaming stores before all that it does next.
pub(in crate::engine::cpu) fn finish_streaming() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE.
    unsafe {
        std::arch::x86_64::_mm_sfence();
    }
}
