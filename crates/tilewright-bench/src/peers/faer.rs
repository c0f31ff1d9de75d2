//! faer, which is compiled in only with the feature of that name.

use std::ffi::c_int;

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::lu::partial_pivoting::{factor, inverse, solve};
use faer::perm::PermRef;
use faer::traits::ComplexField;
use faer::{Accum, MatMut, MatRef, Par};
use tilewright::{DType, Scalar};

use super::blas::{Fortran, GemmCall};

/// The release in `Cargo.toml`.
pub(super) const VERSION: &str = "0.24.4";

#[derive(Clone, Copy)]
pub(crate) struct Faer(Par);

/// A row permutation and its inverse, and the scratch space for any routine on a matrix of that order.
pub(crate) struct Permutation {
    forward: Vec<usize>,
    backward: Vec<usize>,
    scratch: MemBuffer,
}

/// Evaluates `$body` with `$native` naming the type that `$generic` is, which faer's traits need.
macro_rules! with_native {
    ($generic:ident as $native:ident, $body:expr) => {
        if $generic::DTYPE == DType::F32 {
            type $native = f32;
            $body
        } else {
            assert_eq!($generic::DTYPE, DType::F64, "faer is compared on real types alone");
            type $native = f64;
            $body
        }
    };
}

/// # Safety
/// `matrix` must describe such a matrix in host memory, and `N` be its type.
unsafe fn view<'a, T, N>(matrix: Fortran<T>, rows: c_int, cols: c_int) -> MatRef<'a, N> {
    let (down, across) = if matrix.is_transposed { (matrix.leading as isize, 1) } else { (1, matrix.leading as isize) };
    // SAFETY: the caller's contract.
    unsafe { MatRef::from_raw_parts(matrix.origin.cast(), rows as usize, cols as usize, down, across) }
}

/// # Safety
/// As for [`view`], for a dense column-major matrix that nothing else uses.
unsafe fn dense<'a, T, N: ComplexField>(origin: *mut T, rows: usize, cols: usize) -> MatMut<'a, N> {
    // SAFETY: the caller's contract.
    unsafe { MatMut::from_raw_parts_mut(origin.cast(), rows, cols, 1, rows as isize) }
}

impl Faer {
    pub(super) fn new(threads: usize) -> Self {
        Self(if threads == 1 { Par::Seq } else { Par::rayon(threads) })
    }

    /// # Safety
    /// `call` must describe matrices in host memory, and its beta be 0 or 1.
    #[inline]
    pub(super) unsafe fn gemm<T: Scalar>(self, call: &GemmCall<T>) {
        let GemmCall { sizes: [m, n, k], alpha, beta, c_leading, .. } = *call;
        let accumulate = if beta.is_zero() { Accum::Replace } else { Accum::Add };
        for (a, b, c) in call.products() {
            // SAFETY: the caller's contract.
            with_native!(T as N, unsafe {
                let c = MatMut::from_raw_parts_mut(c.cast::<N>(), m as usize, n as usize, 1, c_leading as isize);
                faer::linalg::matmul::matmul(
                    c,
                    accumulate,
                    view::<T, N>(a, m, k),
                    view::<T, N>(b, k, n),
                    N::nearest(alpha.to_complex128()),
                    self.0,
                )
            })
        }
    }

    /// # Safety
    /// `a` must be a column-major matrix in host memory, of the permutation's order.
    pub(super) unsafe fn factor<T: Scalar>(self, a: *mut T, rows: &mut Permutation) {
        let (n, stack) = (rows.forward.len(), MemStack::new(&mut rows.scratch));
        // SAFETY: the caller's contract.
        with_native!(T as N, unsafe {
            factor::lu_in_place(
                dense::<T, N>(a, n, n),
                &mut rows.forward,
                &mut rows.backward,
                self.0,
                stack,
                Default::default(),
            );
        })
    }

    /// Overwrites `sides` columns with their solutions, or with the inverse if `sides` is `None`.
    ///
    /// # Safety
    /// `factors` and `rows` must come from [`Self::factor`], and `x` be column-major with as many rows.
    pub(super) unsafe fn solve<T: Scalar>(
        self,
        factors: *mut T,
        rows: &mut Permutation,
        x: *mut T,
        sides: Option<usize>,
    ) {
        let (n, stack) = (rows.forward.len(), MemStack::new(&mut rows.scratch));
        // SAFETY: the caller's contract.
        with_native!(T as N, unsafe {
            let (lu, x) = (dense::<T, N>(factors, n, n), dense::<T, N>(x, n, sides.unwrap_or(n)));
            let (lu, rows) = (lu.as_ref(), PermRef::new_unchecked(&rows.forward, &rows.backward, n));
            match sides {
                Some(_) => solve::solve_in_place(lu, lu, rows, x, self.0, stack),
                None => inverse::inverse(x, lu, lu, rows, self.0, stack),
            }
        })
    }
}

impl Permutation {
    pub(super) fn new(n: usize, sides: usize) -> Self {
        let scratch = MemBuffer::new(faer::linalg::temp_mat_scratch::<f64>(n + 16, sides.max(n) + 1));
        Self { forward: vec![0; n], backward: vec![0; n], scratch }
    }

    /// The exchanges that make it, as LAPACK lists them but from 0.
    pub(super) fn pivots(&self) -> Vec<usize> {
        let mut rows: Vec<usize> = (0..self.forward.len()).collect();
        let exchange = |(place, wanted): (usize, &usize)| {
            let partner = place + rows[place..].iter().take_while(|&row| row != wanted).count();
            rows.swap(place, partner);
            partner
        };
        self.forward.iter().enumerate().map(exchange).collect()
    }
}
