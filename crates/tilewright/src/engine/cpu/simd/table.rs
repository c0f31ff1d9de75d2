//! The table of one instruction set's kernels for one type. Each kernel's file has the safe method that calls it.

use super::tile::{Target, TileRow};
use crate::core::primitive::{Diagonal, Direction};
use crate::{MatMut, MatRef, Pivoting};

/// For a last vector that is whole, and for one that is not.
pub(super) type TileKernels<T> = [unsafe fn(&TileRow<T>); 2];

type SumTaps<T> = unsafe fn(&[(usize, T)], &[T], Option<&[T]>, &mut [T]);

/// The functions are safe to call only on a processor that has the table's instruction set.
pub(in crate::engine::cpu) struct Kernels<T: 'static> {
    /// The shape of the largest tile of C that is held in registers.
    pub tile_rows: usize,
    pub tile_cols: usize,
    /// Values in a vector.
    pub lanes: usize,
    /// Steps along k between visits to C.
    pub depth: usize,
    /// By the tile's rows, then by its vectors.
    pub(super) tiles: &'static [TileKernels<T>],
    pub(super) pack_right: unsafe fn(MatRef<T>, &mut [T]),
    pub(super) unpack_right: unsafe fn(&[T], MatMut<T>),
    pub(super) dots: unsafe fn(T, MatRef<T>, &[T], T, MatMut<T>),
    pub(super) combine_rows: unsafe fn(T, MatRef<T>, MatRef<T>, T, &mut [T]),
    pub(super) sum_taps: SumTaps<T>,
    pub(super) swap_rows: unsafe fn(MatMut<T>, &[i64], Direction),
    pub(super) substitute: unsafe fn(MatRef<T>, Diagonal, Target<T>, usize),
    pub(super) substitute_vector: unsafe fn(MatRef<T>, Diagonal, MatMut<T>),
    pub(super) factor_leaf: unsafe fn(MatMut<T>, &mut [i64], Pivoting),
}

/// Builds the [`Kernels`] for one vector type, with tiles of each number of `rows` and `vectors`.
macro_rules! kernel_table {
    ($(#[$features:meta])? $vector:ty, rows: [$($rows:literal)*], vectors: [$($vectors:literal)*], depth: $depth:literal) => {{
        use $crate::engine::cpu::simd::table::TileKernels;
        use $crate::engine::cpu::simd::{combine, dots, leaf, pack, substitute, swap, taps, tile, vector::Vector};
        use $crate::core::primitive::{Diagonal, Direction};
        use $crate::{MatMut, MatRef, Pivoting};
        type V = $vector;
        type T = <V as Vector>::Scalar;
        const ROWS: usize = [$($rows),*].len();
        const VECTORS: usize = [$($vectors),*].len();
        const COLS: usize = VECTORS * V::LANES;
        const _: () = assert!(VECTORS == 2 || VECTORS == 3, "`tile.rs` divides by one of these");

        const fn widths<const R: usize>() -> [TileKernels<T>; VECTORS] {
            [$([tiles::<R, $vectors, false>, tiles::<R, $vectors, true>]),*]
        }
        static TILES: [[TileKernels<T>; VECTORS]; ROWS] = [$(widths::<$rows>()),*];

        $(#[$features])?
        unsafe fn tiles<const R: usize, const N: usize, const IS_RAGGED: bool>(row: &tile::TileRow<T>) {
            // SAFETY: this function has the features that `V` needs, and the caller sees to the rest.
            unsafe { tile::update_row::<V, R, N, IS_RAGGED>(row) }
        }
        $(#[$features])?
        unsafe fn pack_right(source: MatRef<T>, packed: &mut [T]) {
            // SAFETY: this function has the features that `V` needs, and the caller sees to the rest.
            unsafe { pack::pack::<V, COLS>(source, packed) }
        }
        $(#[$features])?
        unsafe fn unpack_right(packed: &[T], target: MatMut<T>) {
            // SAFETY: this function has the features that `V` needs, and the caller sees to the rest.
            unsafe { pack::unpack::<V, COLS>(packed, target) }
        }
        $(#[$features])?
        unsafe fn dots(alpha: T, a: MatRef<T>, x: &[T], beta: T, y: MatMut<T>) {
            // SAFETY: this function has the features that `V` needs, and the caller sees to the rest.
            unsafe { dots::dots::<V, ROWS>(alpha, a, x, beta, y) }
        }
        $(#[$features])?
        unsafe fn combine_rows(alpha: T, x: MatRef<T>, b: MatRef<T>, beta: T, y: &mut [T]) {
            // SAFETY: this function has the features that `V` needs, and the caller sees to the rest.
            unsafe { combine::combine_rows::<V>(alpha, x, b, beta, y) }
        }
        $(#[$features])?
        unsafe fn sum_taps(weights: &[(usize, T)], values: &[T], add: Option<&[T]>, sums: &mut [T]) {
            // SAFETY: this function has the features that `V` needs, and the caller sees to the rest.
            unsafe { taps::sum_taps::<V>(weights, values, add, sums) }
        }
        $(#[$features])?
        unsafe fn swap_rows(a: MatMut<T>, pivots: &[i64], direction: Direction) {
            // SAFETY: this function has the features that `V` needs, and the caller sees to the rest.
            unsafe { swap::swap_rows::<V>(a, pivots, direction) }
        }
        $(#[$features])?
        unsafe fn substitute(lower: MatRef<T>, diagonal: Diagonal, b: tile::Target<T>, cols: usize) {
            // SAFETY: this function has the features that `V` needs, and the caller sees to the rest.
            unsafe { substitute::substitute::<V, COLS>(lower, diagonal, b, cols) }
        }
        $(#[$features])?
        unsafe fn substitute_vector(lower: MatRef<T>, diagonal: Diagonal, x: MatMut<T>) {
            // SAFETY: this function has the features that `V` needs, and the caller sees to the rest.
            unsafe { substitute::substitute_vector::<V>(lower, diagonal, x) }
        }
        $(#[$features])?
        unsafe fn factor_leaf(leaf: MatMut<T>, pivots: &mut [i64], pivoting: Pivoting) {
            // SAFETY: this function has the features that `V` needs, and the caller sees to the rest.
            unsafe { leaf::factor::<V>(leaf, pivots, pivoting) }
        }
        Kernels {
            tile_rows: ROWS,
            tile_cols: COLS,
            lanes: V::LANES,
            depth: $depth,
            tiles: TILES.as_flattened(),
            pack_right,
            unpack_right,
            dots,
            combine_rows,
            sum_taps,
            swap_rows,
            substitute,
            substitute_vector,
            factor_leaf,
        }
    }};
}
pub(super) use kernel_table;
