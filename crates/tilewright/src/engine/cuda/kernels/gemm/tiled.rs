//! Launches the tiled kernels that compute in the operands' own type.

use std::ops::Range;

use super::plan::Tiling;
use super::sums::Update;
use super::tiles::{Access, Tile};
use super::{Needed, sums};
use crate::core::View;
use crate::core::primitive::Gemm;
use crate::engine::cuda::runtime::launch::RawMatrix;
use crate::engine::cuda::runtime::{DeviceBuffer, Gpu, Launch, PACK_BYTES};
use crate::{Float, Resident, Result, Scalar};

/// `Factor` of `problem.cuh`.
#[derive(Clone, Copy)]
#[repr(C)]
struct RawFactor<T> {
    origin: *const T,
    pitch: isize,
}

/// `Problem` of `problem.cuh`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Problem<T> {
    a: RawFactor<T>,
    b: RawFactor<T>,
    c: RawMatrix,
    depth: usize,
    split_depth: usize,
    split_stride: usize,
    batch_strides: [isize; 3],
    alpha: T,
    beta: T,
    needed: Needed,
    only: *const u32,
    negations: u32,
}

/// A factor with one unit stride, which the kernels need.
pub(super) struct Factor<T> {
    raw: RawFactor<T>,
    k_major: bool,
    line_len: usize,
    copy: Option<DeviceBuffer<T>>,
    /// Those of `Expansion`, if it is complex.
    negations: Option<u32>,
}

/// The pitch of a view with k along its rows, and whether it is k-major, if one of its strides is 1.
pub(super) fn lines_of<T: Float>(view: View<T>) -> Option<(isize, bool)> {
    match (view.strides(), view.shape()) {
        ((_, 1), (1, _)) => Some((0, true)),
        ((1, _), (_, 1)) => Some((0, false)),
        ((pitch, 1), _) => Some((pitch, true)),
        ((1, pitch), _) => Some((pitch, false)),
        _ => None,
    }
}

pub(super) fn is_aligned<T>(origin: *const T, pitch: isize) -> bool {
    (origin.addr() | pitch.cast_unsigned().wrapping_mul(size_of::<T>())).is_multiple_of(PACK_BYTES)
}

impl<T: Float> Factor<T> {
    fn new(gpu: &'static Gpu, view: View<T>) -> Result<Self> {
        if let Some((pitch, k_major)) = lines_of(view) {
            return Ok(Self {
                raw: RawFactor { origin: view.as_ptr(), pitch },
                k_major,
                line_len: if k_major { view.cols() } else { view.rows() },
                copy: None,
                negations: None,
            });
        }
        let ((extent, depth), pitch) = (view.shape(), view.cols().next_multiple_of(PACK_BYTES / size_of::<T>()));
        let mut copy = gpu.allocate(extent, pitch)?;
        gpu.copy(view, copy.matrix(extent, depth, pitch))?;
        Ok(Self {
            raw: RawFactor { origin: copy.as_ptr().cast_const(), pitch: pitch as isize },
            k_major: true,
            line_len: depth,
            copy: Some(copy),
            negations: None,
        })
    }

    /// The real B for complex factors whose A has adjacent columns, if B has a unit stride.
    pub fn expanded<C: Scalar<Real = T>>(a: View<C>, b: View<C>) -> Option<Self> {
        let k_major = !b.has_adjacent_cols();
        let lines =
            Some(if k_major { b.t() } else { b }).filter(|lines| lines.has_adjacent_cols())?.stored().interleaved();
        // The signs in the block [[re, im], [-im, re]] that stands for an entry. A's conjugate turns its second row.
        let (a, b) = (u32::from(a.is_conjugated()), u32::from(b.is_conjugated()));
        let [upper_right, lower_left] = [b, 1 ^ a ^ b];
        let [second, third] = if k_major { [lower_left, upper_right] } else { [upper_right, lower_left] };
        let raw = RawFactor { origin: lines.as_ptr(), pitch: lines.strides().0 };
        Some(Self {
            raw,
            k_major,
            line_len: lines.cols(),
            copy: None,
            negations: Some(second << 1 | third << 2 | a << 3),
        })
    }

    /// Lines must end on a whole pack too, or the last copy could reach past the end of the allocation.
    pub fn is_aligned(&self, batch_stride: isize) -> bool {
        is_aligned(self.raw.origin, self.raw.pitch | batch_stride | self.line_len as isize)
    }
}

impl Tiling {
    /// The rows of a product over `k` steps that each launch takes.
    pub fn launches(self, (m, k): (usize, usize), needed: Needed) -> impl Iterator<Item = (Range<usize>, Tiled)> {
        let parts = [(0..self.whole_rows.min(m), k), (self.whole_rows.min(m)..m, self.split_depth)];
        parts.into_iter().filter(|(rows, _)| !rows.is_empty()).map(move |(rows, split_depth)| {
            (rows.clone(), Tiled::single(self.tile, split_depth, if rows.start == 0 { needed } else { Needed::All }))
        })
    }
}

/// One launch of a tiled kernel.
#[derive(Clone, Copy)]
pub(super) struct Tiled {
    pub tile: Tile,
    pub split_depth: usize,
    /// The number of products, and the distances from one A, B and C to the next.
    pub batch: (usize, [isize; 3]),
    pub needed: Needed,
    /// As in `Problem`.
    pub only: *const u32,
}

impl Tiled {
    pub fn single(tile: Tile, split_depth: usize, needed: Needed) -> Self {
        Self { tile, split_depth, batch: (1, [0; 3]), needed, only: std::ptr::null() }
    }

    /// # Safety
    /// Every product of the batch must lie in memory that is borrowed as `product` is.
    pub unsafe fn launch<T: Float>(self, gpu: &'static Gpu, product: Gemm<T, Resident>) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe { self.launch_with(gpu, product.a, &Factor::new(gpu, product.b.t())?, product.into()) }
    }

    /// # Safety
    /// As for [`launch`](Self::launch), and `b` must have a row for each column of `a`, and the columns of C.
    pub unsafe fn launch_with<T: Float>(
        self,
        gpu: &'static Gpu,
        a: View<T>,
        b: &Factor<T>,
        mut update: Update<T>,
    ) -> Result<()> {
        let (Self { tile, split_depth, batch: (count, batch_strides), needed, only }, (m, k), n) =
            (self, a.shape(), update.c.cols());
        let (a, splits) = (Factor::new(gpu, a)?, k.div_ceil(split_depth));
        assert!(count == 1 || (splits == 1 && a.copy.is_none() && b.copy.is_none()), "a batch is read in place");
        let aligned = a.is_aligned(batch_strides[0]) && b.is_aligned(batch_strides[1]);
        let access = Access { a_k_major: a.k_major, b_k_major: b.k_major, aligned, expands: b.negations.is_some() };
        let kernel = gpu.kernel(tile.variant(T::DTYPE, access), c"multiply")?;
        let grid = [tile.count(m, n) * count, splits, 1];
        let launch = Launch::shaped(grid, [tile.threads(), 1, 1])
            .shared_bytes(tile.shared_bytes(T::DTYPE, access))
            .overlapping();
        let (c, alpha, beta) = (gpu.output(&mut update.c), update.alpha, update.beta);
        let problem = Problem {
            a: a.raw,
            b: b.raw,
            c,
            depth: k,
            split_depth,
            split_stride: 0,
            batch_strides,
            alpha,
            beta,
            needed,
            only,
            negations: b.negations.unwrap_or(0),
        };
        if splits == 1 {
            // SAFETY: the caller's contract. The shapes agree, and the grid covers each C once.
            return unsafe { kernel.launch(launch, &[&problem]) };
        }

        let pitch = n.next_multiple_of(PACK_BYTES / size_of::<T>());
        let mut partials = gpu.allocate::<T>(splits * m, pitch)?;
        let c = gpu.output(&mut partials.matrix(m, n, pitch));
        // SAFETY: as above, and the workspace has a matrix for each split.
        unsafe {
            kernel
                .launch(launch, &[&Problem { c, split_stride: m * pitch, alpha: T::one(), beta: T::zero(), ..problem }])
        }?;
        sums::reduce(gpu, &partials, (pitch, splits), update)
    }
}
