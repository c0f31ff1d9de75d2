//! Products on the GPU.

mod plan;
mod tiles;

pub use plan::Plan;
pub use tiles::{Tile, Units};

use super::compile::{Source, Variant};
use super::launch::RawMatrix;
use super::{Cuda, DeviceBuffer, Launch};
use crate::backend::View;
use crate::primitive::Gemm;
use crate::{CudaTier, DType, Float, Resident, Result, cuda_source};
use tiles::Access;

static REDUCE: Source = cuda_source!("reduce.cu");

const REDUCE_THREADS: usize = 128;
/// The size of the widest load.
const PACK_BYTES: usize = 16;

pub(super) fn variants(tier: CudaTier) -> Vec<Variant> {
    let mut all = Vec::new();
    for dtype in [DType::F32, DType::F64] {
        all.push(Variant::new(&REDUCE, dtype));
        for tile in CudaTier::ALL.iter().filter(|&&lower| lower <= tier).flat_map(|&tier| tiles::tiles(tier, dtype)) {
            all.extend(Access::all().map(|access| tile.variant(dtype, access)));
        }
    }
    all
}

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
    alpha: T,
    beta: T,
}

/// A factor with one unit stride, which the kernels need.
struct Factor<T> {
    raw: RawFactor<T>,
    k_major: bool,
    _copy: Option<DeviceBuffer<T>>,
}

impl<T> Factor<T> {
    fn is_aligned(&self) -> bool {
        (self.raw.origin.addr() | self.raw.pitch.unsigned_abs().wrapping_mul(size_of::<T>())).is_multiple_of(PACK_BYTES)
    }
}

impl Cuda {
    /// Needs all three sizes above zero.
    pub fn gemm<T: Float>(&self, product: Gemm<T, Resident>) -> Result<()> {
        let product = product.row_oriented();
        let _ = self.precision;
        let plan = Plan::choose(product.sizes(), T::DTYPE, self.tier, self.gpu.properties().multiprocessors);
        self.gemm_planned(product, plan)
    }

    pub fn gemm_planned<T: Float>(&self, product: Gemm<T, Resident>, plan: Plan) -> Result<()> {
        let (gpu, (m, k, n)) = (self.gpu, product.sizes());
        let Gemm { alpha, a, b, beta, mut c } = product;
        let (a, b, c) = (self.factor(a)?, self.factor(b.t())?, gpu.output(&mut c));
        let access = Access { a_k_major: a.k_major, b_k_major: b.k_major, aligned: a.is_aligned() && b.is_aligned() };
        let (tile, splits) = (plan.tile, k.div_ceil(plan.split_depth));
        let multiply = gpu.kernel(tile.variant(T::DTYPE, access), c"multiply")?;
        let grid = [m.div_ceil(tile.block.0) * n.div_ceil(tile.block.1), splits, 1];
        let launch = Launch::shaped(grid, [tile.threads(), 1, 1]).shared_bytes(tile.shared_bytes(T::DTYPE, access));
        let problem =
            Problem { a: a.raw, b: b.raw, c, depth: k, split_depth: plan.split_depth, split_stride: 0, alpha, beta };
        if splits == 1 {
            // SAFETY: the problem describes borrowed views whose shapes agree, and the grid covers C once.
            return unsafe { multiply.launch(launch, &[&problem]) };
        }

        let pitch = n.next_multiple_of(PACK_BYTES / size_of::<T>());
        let mut partials = gpu.allocate::<T>(splits * m, pitch)?;
        let first = gpu.output(&mut partials.matrix(m, n, pitch));
        let reduce = gpu.kernel(Variant::new(&REDUCE, T::DTYPE), c"reduce")?;
        // SAFETY: as above, and the workspace has a matrix for each split.
        unsafe {
            multiply.launch(
                launch,
                &[&Problem { c: first, split_stride: m * pitch, alpha: T::one(), beta: T::zero(), ..problem }],
            )?;
            let launch = Launch::new((m * pitch).div_ceil(REDUCE_THREADS), REDUCE_THREADS);
            reduce.launch(launch, &[&partials.as_ptr(), &pitch, &(splits as i32), &alpha, &beta, &c])
        }
    }

    /// `view` has k along its rows. If neither of its strides is 1, it is copied.
    fn factor<T: Float>(&self, view: View<T>) -> Result<Factor<T>> {
        let ((extent, depth), origin) = (view.shape(), view.as_ptr());
        let in_place = |pitch, k_major| Ok(Factor { raw: RawFactor { origin, pitch }, k_major, _copy: None });
        match view.strides() {
            (_, 1) if extent == 1 => in_place(0, true),
            (1, _) if depth == 1 => in_place(0, false),
            (pitch, 1) => in_place(pitch, true),
            (1, pitch) => in_place(pitch, false),
            _ => {
                let pitch = depth.next_multiple_of(PACK_BYTES / size_of::<T>());
                let mut copy = self.gpu.allocate(extent, pitch)?;
                self.gpu.copy(view, copy.matrix(extent, depth, pitch))?;
                let raw = RawFactor { origin: copy.as_ptr().cast_const(), pitch: pitch as isize };
                Ok(Factor { raw, k_major: true, _copy: Some(copy) })
            }
        }
    }
}
