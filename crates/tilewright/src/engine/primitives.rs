//! What an engine can do. No method has a default, so an engine cannot leave one to another by accident.
//!
//! Operands are in the engine's [own memory](Engine::location), agree in shape, and are not empty. Any that is only
//! read may be a conjugated view, except the source of a panel.

use std::mem::transmute;

use crate::core::grid::Sweep;
use crate::core::primitive::{
    Above, BatchedGemm, Blocking, Combination, Direction, Getrs, Inspection, LuPanel, Norm, QrPanel, Rescale, Rows,
    Screen, Trsm, Windows,
};
use crate::core::view::Location;
use crate::core::{View, ViewMut, Views, ViewsMut};
use crate::{Complex, DType, Pivoting, Resident, Result, Scalar};

pub(crate) trait Engine:
    Primitives<f32> + Primitives<f64> + Primitives<Complex<f32>> + Primitives<Complex<f64>> + Send + Sync
{
    fn location(&self) -> Location;

    /// Whether factoring the next panel during an update of this shape, in `len` matrices, gains more than it costs.
    fn looks_ahead(&self, update: (usize, usize), len: usize) -> bool;

    /// Lends `work` an engine whose work may run at the same time as this one's. Later work comes after both.
    fn fork(&self, work: &mut dyn FnMut(&dyn Engine) -> Result<()>) -> Result<()>;

    /// The columns of the identity that an inverse of order `n` solves for at a time. Fewer save arithmetic, but take
    /// more steps.
    fn inverse_step(&self, n: usize) -> usize;

    /// The block sizes for matrices with this shorter side.
    fn blocking(&self, dtype: DType, side: usize) -> Blocking;

    /// The row that each swap names. Each matrix has a row of both.
    fn pivot_rows(&self, swaps: View<i64>, pivots: ViewMut<i32>) -> Result<()>;

    fn rescale(&self, job: Rescale) -> Result<()>;

    fn windows(&self, job: Windows) -> Result<()>;
}

/// The blocked algorithm that called a primitive. An engine that wraps another runs it there, on a copy of the block.
pub(crate) type BlockedLu<'a, T> = &'a dyn Fn(&dyn Engine, ViewsMut<T>, ViewsMut<i64>) -> Result<()>;
pub(crate) type BlockedTrsm<T> = fn(&dyn Engine, Trsm<T>) -> Result<()>;

pub(crate) trait Primitives<T: Scalar> {
    fn fill(&self, target: ViewMut<T>, value: T) -> Result<()>;

    fn scale(&self, target: ViewMut<T>, factor: T) -> Result<()>;

    /// For complex types only.
    fn combine(&self, pass: Combination<T>) -> Result<()>;
    /// Transposes a square matrix in place.
    fn transpose(&self, a: ViewMut<T>) -> Result<()>;

    /// Copies the diagonal and what lies below it from `source`, or leaves them, and overwrites the rest.
    fn copy_lower(&self, source: Option<Views<T>>, target: ViewsMut<T>, above: Above) -> Result<()>;

    /// Writes a row of the dense `norms` for each matrix. A NaN is never lost, except by [`Norm::Least`].
    fn column_norms(&self, a: Views<T>, norm: Norm, norms: ViewMut<f64>) -> Result<()>;

    fn inspect(&self, pass: Inspection<T>) -> Result<()>;

    fn gemm(&self, batch: BatchedGemm<T, Resident>) -> Result<()>;

    /// As [`Self::gemm`], but what lies above the diagonal of each `c` may end up as anything.
    #[doc(alias = "gemmt")]
    fn gemm_lower(&self, batch: BatchedGemm<T, Resident>) -> Result<()>;

    /// The largest order that [`Self::trsm`] takes, for such triangles and this many right sides.
    fn largest_triangle(&self, triangles: Views<T>, sides: usize) -> usize;

    /// Solves one or two batches of systems, of one order and length. One of the two may have no right side.
    fn trsm(&self, systems: &mut [Trsm<T>], blocked: BlockedTrsm<T>) -> Result<()>;

    /// The columns in LU's next block step, when a matrix of this shape is left and the caller has `asked` for so many.
    fn lu_block(&self, left: (usize, usize), pivoting: Pivoting, asked: Option<usize>) -> usize;

    /// The most columns that [`Self::lu_panel`] takes in `len` panels of this height.
    fn widest_lu_panel(&self, rows: usize, len: usize, pivoting: Pivoting) -> Result<usize>;

    fn lu_panel(&self, panel: LuPanel<T>, blocked: BlockedLu<T>) -> Result<Rows>;

    /// Writes the factors of the lower triangles of `source`, or else of `a`, with zeros above. A pivot that is not
    /// positive and finite leaves a zero on the diagonal.
    fn cholesky_panel(&self, source: Option<Views<T>>, a: ViewsMut<T>) -> Result<()>;

    fn qr_panel(&self, panel: QrPanel<T>) -> Result<()>;

    /// Exchanges each row `j` of `a` with row `j + swaps[j]`.
    #[doc(alias = "laswp")]
    fn swap_rows(&self, a: ViewsMut<T>, swaps: Views<i64>, direction: Direction) -> Result<()>;

    /// Solves in one step if the engine has one for these shapes that takes the screen, and says whether it has.
    fn getrs(&self, job: Getrs<T>, screen: Option<Screen>) -> Result<bool>;

    /// For real types only.
    fn sweep(&self, job: Sweep<T>) -> Result<()>;
}

impl dyn Engine + '_ {
    /// The primitives for one type.
    pub fn of<T: Scalar>(&self) -> &dyn Primitives<T> {
        // SAFETY: `T` is the type that its `DTYPE` names, so each arm converts a type to itself.
        unsafe {
            match T::DTYPE {
                DType::F32 => transmute::<&dyn Primitives<f32>, &dyn Primitives<T>>(self),
                DType::F64 => transmute::<&dyn Primitives<f64>, &dyn Primitives<T>>(self),
                DType::Complex64 => transmute::<&dyn Primitives<Complex<f32>>, &dyn Primitives<T>>(self),
                DType::Complex128 => transmute::<&dyn Primitives<Complex<f64>>, &dyn Primitives<T>>(self),
                DType::I32 | DType::I64 => unreachable!("integers are not scalars"),
            }
        }
    }

    /// Multiplies by `factor`. A factor of zero gives zeros, whatever was there.
    pub fn scale_by<T: Scalar>(&self, mut target: ViewsMut<T>, factor: T) -> Result<()> {
        let scale = |part: ViewMut<T>| {
            if factor.is_zero() { self.of().fill(part, factor) } else { self.of().scale(part, factor) }
        };
        if factor.is_one() || target.has_no_entries() {
            return Ok(());
        }
        let mut target = if target.as_stack_mut().is_some() { target } else { target.t() };
        match target.as_stack_mut() {
            Some(stack) => scale(stack),
            None => (0..target.len()).try_for_each(|index| scale(target.at_mut(index))),
        }
    }

    pub fn set_identity<T: Scalar>(&self, mut target: ViewsMut<T>) -> Result<()> {
        self.scale_by(target.view_mut(), T::zero())?;
        self.of().fill(target.diagonals(), T::one())
    }

    /// `c = alpha * a * b + beta * c`, for any shapes that agree.
    pub fn multiply<T: Scalar>(&self, batch: BatchedGemm<T, Resident>) -> Result<()> {
        if batch.has_terms() { self.of().gemm(batch) } else { self.scale_by(batch.c, batch.beta) }
    }

    /// `c -= a * b`.
    pub fn subtract_products<T: Scalar>(&self, a: Views<T>, b: Views<T>, c: ViewsMut<T>) -> Result<()> {
        self.multiply(BatchedGemm { alpha: -T::one(), a, b, beta: T::one(), c })
    }
}
