//! Launches the tiled kernels that compute in the operands' own type.

use super::tiles::{Access, Tile};
use super::{Needed, sums};
use crate::core::View;
use crate::core::primitive::Gemm;
use crate::engine::cuda::runtime::launch::RawMatrix;
use crate::engine::cuda::runtime::{DeviceBuffer, Gpu, Launch, PACK_BYTES};
use crate::{Float, Resident, Result};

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
}

/// A factor with one unit stride, which the kernels need.
struct Factor<T> {
    raw: RawFactor<T>,
    k_major: bool,
    line_len: usize,
    copy: Option<DeviceBuffer<T>>,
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
        })
    }

    /// Lines must end on a whole pack too, or the last copy could reach past the end of the allocation.
    fn is_aligned(&self, batch_stride: isize) -> bool {
        is_aligned(self.raw.origin, self.raw.pitch | batch_stride | self.line_len as isize)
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
    pub unsafe fn launch<T: Float>(self, gpu: &'static Gpu, mut product: Gemm<T, Resident>) -> Result<()> {
        let (Self { tile, split_depth, batch: (count, batch_strides), needed, only }, (m, k, n)) =
            (self, product.sizes());
        let (a, b, splits) = (Factor::new(gpu, product.a)?, Factor::new(gpu, product.b.t())?, k.div_ceil(split_depth));
        assert!(count == 1 || (splits == 1 && a.copy.is_none() && b.copy.is_none()), "a batch is read in place");
        let aligned = a.is_aligned(batch_strides[0]) && b.is_aligned(batch_strides[1]);
        let access = Access { a_k_major: a.k_major, b_k_major: b.k_major, aligned };
        let kernel = gpu.kernel(tile.variant(T::DTYPE, access), c"multiply")?;
        let grid = [tile.count(m, n) * count, splits, 1];
        let launch = Launch::shaped(grid, [tile.threads(), 1, 1])
            .shared_bytes(tile.shared_bytes(T::DTYPE, access))
            .overlapping();
        let (c, alpha, beta) = (gpu.output(&mut product.c), product.alpha, product.beta);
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
        sums::reduce(gpu, &partials, (pitch, splits), product)
    }
}
