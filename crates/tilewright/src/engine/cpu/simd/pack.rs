//! B as the micro-kernel reads it: where it lies, or copied into panels.

use std::marker::PhantomData;

use super::table::Kernels;
use super::vector::Vector;
use super::{CACHE_LINE, prefetch};
use crate::core::layout::{Order, blocks};
use crate::engine::cpu::copy;
use crate::{Float, MatMut, MatRef};

/// Rows that are copied side by side, so that both reads and writes come in long runs.
const SIDE_BY_SIDE: usize = 8;

/// Columns of B, which are contiguous within a tile.
#[derive(Clone, Copy)]
pub(in crate::engine::cpu) struct Right<'a, T> {
    pub(super) origin: *const T,
    pub(super) depth: usize,
    pub(super) cols: usize,
    /// To the next step of k, and to the next tile.
    pub(super) pitch: isize,
    pub(super) step: isize,
    borrow: PhantomData<&'a T>,
}

impl<T> Right<'_, T> {
    #[inline(always)]
    pub(super) fn first_rows(self, depth: usize) -> Self {
        Self { depth: depth.min(self.depth), ..self }
    }

    /// For one that has rows.
    #[inline(always)]
    pub(super) fn reverse_rows(self) -> Self {
        Self { origin: self.origin.wrapping_offset((self.depth - 1) as isize * self.pitch), pitch: -self.pitch, ..self }
    }

    /// The same layout, from a pointer that may also write.
    #[inline(always)]
    pub(super) fn starting_at(self, origin: *mut T) -> Self {
        Self { origin, ..self }
    }

    /// The layout alone, which borrows nothing and points nowhere.
    #[inline(always)]
    pub(super) fn detached<'a>(self) -> Right<'a, T> {
        Right {
            origin: std::ptr::null(),
            depth: self.depth,
            cols: self.cols,
            pitch: self.pitch,
            step: self.step,
            borrow: PhantomData,
        }
    }
}

impl<T: Float> Kernels<T> {
    /// `b` where it lies, if its rows are contiguous.
    #[inline(always)]
    pub fn right_in_place<'a>(&self, b: MatRef<'a, T>) -> Option<Right<'a, T>> {
        let ((depth, cols), (pitch, col_stride), step) = (b.shape(), b.strides(), self.tile_cols as isize);
        (col_stride == 1 || cols == 1).then_some(Right {
            origin: b.as_ptr(),
            depth,
            cols,
            pitch,
            step,
            borrow: PhantomData,
        })
    }

    /// The room that [`Self::pack_right`] needs.
    pub fn packed_len(&self, (depth, cols): (usize, usize)) -> usize {
        depth * cols.next_multiple_of(self.tile_cols)
    }

    /// Copies `b` into panels of `tile_cols` columns, each stored row by row. The last is filled up with zeros.
    pub fn pack_right(&self, b: MatRef<T>, packed: &mut [T]) {
        // SAFETY: tables are handed out only if the processor can run them.
        unsafe { (self.pack_right)(b, packed) }
    }

    /// The reverse of [`Self::pack_right`].
    pub fn unpack_right(&self, packed: &[T], b: MatMut<T>) {
        // SAFETY: as in `pack_right`.
        unsafe { (self.unpack_right)(packed, b) }
    }

    /// What [`Self::pack_right`] wrote for a matrix of this shape.
    pub fn packed_right<'a>(&self, packed: &'a [T], (depth, cols): (usize, usize)) -> Right<'a, T> {
        let (origin, pitch) = (packed[..self.packed_len((depth, cols))].as_ptr(), self.tile_cols as isize);
        Right { origin, depth, cols, pitch, step: pitch * depth as isize, borrow: PhantomData }
    }
}

/// # Safety
/// The processor must have `V`'s instruction set.
#[inline(always)]
pub(super) unsafe fn pack<V: Vector, const WIDTH: usize>(source: MatRef<V::Scalar>, packed: &mut [V::Scalar]) {
    let ((depth, cols), (pitch, col_stride)) = (source.shape(), source.strides());
    let packed = &mut packed[..depth * cols.next_multiple_of(WIDTH)];
    if cols % WIDTH > 0 {
        packed[cols / WIDTH * WIDTH * depth..].fill(num_traits::zero());
    }
    if col_stride != 1 {
        for (cols, values) in blocks(cols, WIDTH).zip(packed.chunks_exact_mut(depth * WIDTH)) {
            copy(
                source.sub(0..depth, cols.clone()),
                MatMut::at_start_of(values, (depth, WIDTH), Order::RowMajor).split_cols(cols.len()).0,
            );
        }
        return;
    }
    // SAFETY: each copy is of one row of the source within one panel, and the slice holds all panels.
    unsafe {
        for steps in blocks(depth, SIDE_BY_SIDE) {
            for part in blocks(cols, WIDTH) {
                for step in steps.clone() {
                    let from = source.as_ptr().offset(step as isize * pitch).add(part.start);
                    let ahead = from.wrapping_offset(SIDE_BY_SIDE as isize * pitch);
                    (0..WIDTH)
                        .step_by(CACHE_LINE / size_of::<V::Scalar>())
                        .for_each(|col| prefetch(ahead.wrapping_add(col)));
                    copy_run::<V, WIDTH>(from, packed.as_mut_ptr().add(part.start * depth + step * WIDTH), part.len());
                }
            }
        }
    }
}

/// # Safety
/// The processor must have `V`'s instruction set.
#[inline(always)]
pub(super) unsafe fn unpack<V: Vector, const WIDTH: usize>(packed: &[V::Scalar], mut target: MatMut<V::Scalar>) {
    let ((depth, cols), (pitch, col_stride)) = (target.shape(), target.view().strides());
    let packed = &packed[..depth * cols.next_multiple_of(WIDTH)];
    if col_stride != 1 {
        for (cols, values) in blocks(cols, WIDTH).zip(packed.chunks_exact(depth * WIDTH)) {
            let panel = MatRef::row_major(values, depth, WIDTH).expect("a whole panel");
            copy(panel.sub(0..depth, 0..cols.len()), target.view_mut().sub(0..depth, cols));
        }
        return;
    }
    for step in 0..depth {
        for part in blocks(cols, WIDTH) {
            // SAFETY: as in `pack`.
            unsafe {
                let to = target.as_mut_ptr().offset(step as isize * pitch).add(part.start);
                copy_run::<V, WIDTH>(packed.as_ptr().add(part.start * depth + step * WIDTH), to, part.len());
            }
        }
    }
}

/// # Safety
/// The processor must have `V`'s instruction set, and both pointers cover `len` values, which are at most `WIDTH`.
#[inline(always)]
unsafe fn copy_run<V: Vector, const WIDTH: usize>(from: *const V::Scalar, to: *mut V::Scalar, len: usize) {
    // SAFETY: the caller's contract.
    unsafe {
        if len == WIDTH {
            return to.copy_from_nonoverlapping(from, WIDTH);
        }
        for start in (0..WIDTH).step_by(V::LANES) {
            match len.saturating_sub(start) {
                0 => {}
                rest if rest < V::LANES => V::load_first(from.add(start), rest).store_first(to.add(start), rest),
                _ => V::load(from.add(start)).store(to.add(start)),
            }
        }
    }
}
