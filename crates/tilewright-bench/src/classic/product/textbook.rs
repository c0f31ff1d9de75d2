//! The textbook products: a triple loop, and the launchers of `product.cu`.

use std::str::FromStr;

use anyhow::{Result, ensure};
use tilewright::internal::{Gpu, Launch, Source, Variant};
use tilewright::{DType, DeviceMat, Float, cuda_source};

use crate::gemm::Sizes;

static SOURCE: Source = cuda_source!("product.cu");

const TILE: usize = 32;
/// The side of the fixed grid that the grid-stride kernels run on.
const FIXED_GRID: usize = 32;
/// CUDA's limit on a grid's height.
const MOST_BLOCKS_DOWN: usize = 65_535;

/// Threads across and down a block.
#[derive(Clone, Copy, Debug)]
pub struct BlockShape(pub usize, pub usize);

impl FromStr for BlockShape {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let sides = text.split_once('x').and_then(|(x, y)| Some((x.parse::<u16>().ok()?, y.parse::<u16>().ok()?)));
        let shape = sides.map(|(x, y)| Self(x.into(), y.into())).filter(|Self(x, y)| (1..=1024).contains(&(x * y)));
        shape.ok_or("give XxY, with 1 to 1024 threads in all")
    }
}

pub(super) fn variant(dtype: DType, BlockShape(x, y): BlockShape) -> Variant {
    Variant::new(&SOURCE, dtype).number("BLOCK_X", x).number("BLOCK_Y", y)
}

/// Dense row-major operands on one device.
pub(super) struct Operands<T: Float> {
    pub alpha: T,
    pub a: DeviceMat<T>,
    pub b: DeviceMat<T>,
    pub beta: T,
    pub c: DeviceMat<T>,
}

impl<T: Float> Operands<T> {
    fn sizes(&self) -> Result<Sizes> {
        let ((m, k), n) = (self.a.shape(), self.b.cols());
        ensure!(self.b.rows() == k && self.c.shape() == (m, n), "the shapes do not agree");
        Ok(Sizes { m, k, n })
    }

    /// The definition, as three loops. The inner one walks down a column of B, a cache line for each value.
    pub fn triple_loop(&mut self) -> Result<()> {
        let Sizes { m, k, n } = self.sizes()?;
        let (a, b, c) =
            (crate::host::values(&self.a)?, crate::host::values(&self.b)?, crate::host::values_mut(&mut self.c)?);
        for i in 0..m {
            for j in 0..n {
                let mut sum = T::zero();
                for p in 0..k {
                    sum += a[i * k + p] * b[p * n + j];
                }
                let old = if self.beta.is_zero() { T::zero() } else { self.beta * c[i * n + j] };
                c[i * n + j] = self.alpha * sum + old;
            }
        }
        Ok(())
    }
}

/// `Product` of `product.cu`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Product<T> {
    sizes: [usize; 3],
    a: *const T,
    b: *const T,
    c: *mut T,
    alpha: T,
    beta: T,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kernel {
    Naive,
    NaiveGridStride,
    Tiled,
    TiledGridStride,
}

impl Kernel {
    pub fn name(self) -> &'static str {
        match self {
            Self::Naive => "naive",
            Self::NaiveGridStride => "naive grid-stride",
            Self::Tiled => "32×32 tiles",
            Self::TiledGridStride => "32×32 tiles, grid-stride",
        }
    }

    /// `operands` must be on `gpu`.
    pub fn launch<T: Float>(self, gpu: &'static Gpu, shape: BlockShape, operands: &mut Operands<T>) -> Result<()> {
        let Sizes { m, k, n } = operands.sizes()?;
        let (entry, covers) = match self {
            Self::Naive => (c"naive", Some((shape.0, shape.1))),
            Self::Tiled => (c"tiled", Some((TILE, TILE))),
            Self::NaiveGridStride => (c"naive_grid_stride", None),
            Self::TiledGridStride => (c"tiled_grid_stride", None),
        };
        let kernel = gpu.kernel(variant(T::DTYPE, shape), entry)?;
        let rows_per_launch = covers.map_or(m, |(_, down)| down * MOST_BLOCKS_DOWN);
        for top in (0..m).step_by(rows_per_launch) {
            let rows = rows_per_launch.min(m - top);
            let grid = covers
                .map_or([FIXED_GRID, FIXED_GRID, 1], |(across, down)| [n.div_ceil(across), rows.div_ceil(down), 1]);
            let (a, c) = (operands.a.as_ptr().wrapping_add(top * k), operands.c.as_mut_ptr().wrapping_add(top * n));
            let product = Product {
                sizes: [rows, k, n],
                a,
                b: operands.b.as_ptr(),
                c,
                alpha: operands.alpha,
                beta: operands.beta,
            };
            // SAFETY: the shapes agree, and the kernels stay inside them.
            unsafe { kernel.launch(Launch::shaped(grid, [shape.0, shape.1, 1]), &[&product]) }?;
        }
        Ok(())
    }
}

/// `matrix` must be on `gpu`.
pub(super) fn fill<T: Float>(gpu: &'static Gpu, shape: BlockShape, matrix: &mut DeviceMat<T>, value: T) -> Result<()> {
    let (kernel, len) = (gpu.kernel(variant(T::DTYPE, shape), c"fill")?, matrix.rows() * matrix.cols());
    // SAFETY: the matrix holds `len` values.
    Ok(unsafe { kernel.launch(Launch::new(FIXED_GRID * FIXED_GRID, 256), &[&matrix.as_mut_ptr(), &len, &value]) }?)
}
