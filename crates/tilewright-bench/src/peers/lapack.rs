//! One way to factor, solve and invert with any peer.

use anyhow::{Result, bail, ensure};
use tilewright::{Device, DeviceMat, MatRef, Order, Pivoting, Resident, Scalar};

#[cfg(feature = "faer")]
use super::faer::{Faer, Permutation};
use super::{Cusolver, OpenBlas};

/// OpenBLAS's inverse works in blocks of up to this many columns.
const INVERSE_BLOCK: usize = 128;

#[derive(Clone, Copy)]
pub(crate) enum Lapack<'a> {
    Gpu(&'a Cusolver),
    Cpu(&'a OpenBlas),
    #[cfg(feature = "faer")]
    Faer(Faer),
}

/// A square matrix as a peer wants it, with all the memory that working on it needs.
pub(crate) struct PeerLu<'a, T: Scalar> {
    lapack: Lapack<'a>,
    matrix: DeviceMat<T>,
    /// One for each row, from 1 up, and then the status.
    pivots: DeviceMat<i32>,
    workspace: DeviceMat<T>,
    sides: usize,
    #[cfg(feature = "faer")]
    permutation: Option<Permutation>,
}

impl<'a, T: Scalar> PeerLu<'a, T> {
    /// For solves with up to `sides` right sides.
    pub fn new(lapack: Lapack<'a>, device: &Device, a: MatRef<T, Resident>, sides: usize) -> Result<Self> {
        let (matrix, n) = (a.to_mat(Order::ColMajor)?, a.rows());
        let pivots = device.upload((1..=i32::try_from(n + 1)?).collect::<Vec<_>>())?;
        let on_gpu = matches!(lapack, Lapack::Gpu(_));
        ensure!(n == a.cols(), "the matrix is not square");
        ensure!([matrix.cuda_stream(), pivots.cuda_stream()].map(|s| s.is_some()) == [on_gpu; 2], "wrong device");
        let workspace_len =
            if let Lapack::Gpu(cusolver) = lapack { cusolver.getrf_workspace(&matrix)? } else { n * INVERSE_BLOCK };
        Ok(Self {
            lapack,
            matrix,
            pivots,
            workspace: device.zeros(workspace_len, 1)?,
            sides,
            #[cfg(feature = "faer")]
            permutation: matches!(lapack, Lapack::Faer(_)).then(|| Permutation::new(n, sides)),
        })
    }

    pub fn reset(&mut self, a: MatRef<T, Resident>) -> Result<()> {
        crate::host::restore(a, &mut self.matrix)
    }

    pub fn factor(&mut self, pivoting: Pivoting) -> Result<()> {
        let Self { matrix, pivots, workspace, .. } = self;
        // SAFETY: `new` made all of these for this peer and this shape.
        unsafe {
            match self.lapack {
                Lapack::Gpu(cusolver) => cusolver.getrf(matrix, workspace, pivots, pivoting == Pivoting::Partial),
                Lapack::Cpu(openblas) => openblas.getrf(matrix.rows(), 1, matrix.as_mut_ptr(), pivots.as_mut_ptr()),
                #[cfg(feature = "faer")]
                Lapack::Faer(faer) => {
                    self.permutation.iter_mut().for_each(|rows| faer.factor(matrix.as_mut_ptr(), rows));
                    Ok(())
                }
            }
        }
    }

    /// Overwrites the column-major right sides with the solutions, after [`Self::factor`].
    pub fn solve(&mut self, b: &mut DeviceMat<T>) -> Result<()> {
        self.check_fit(b)?;
        // SAFETY: that check, and the pivots are always in range.
        unsafe {
            match self.lapack {
                Lapack::Gpu(cusolver) => cusolver.getrs(&self.matrix, &mut self.pivots, b),
                Lapack::Cpu(openblas) => openblas.getrs(&self.matrix, &self.pivots, b),
                #[cfg(feature = "faer")]
                Lapack::Faer(faer) => {
                    let (factors, sides) = (self.matrix.as_mut_ptr(), Some(b.cols()));
                    self.permutation.iter_mut().for_each(|rows| faer.solve(factors, rows, b.as_mut_ptr(), sides));
                    Ok(())
                }
            }
        }
    }

    /// Overwrites a copy of the [factors](Self::factors) with the inverse.
    pub fn invert(&mut self, x: &mut DeviceMat<T>) -> Result<()> {
        self.check_fit(x)?;
        ensure!(x.rows() == x.cols(), "the inverse is square");
        // SAFETY: as in `solve`.
        unsafe {
            match self.lapack {
                Lapack::Gpu(_) => bail!("cuSOLVER has no inverse"),
                Lapack::Cpu(openblas) => openblas.getri(x, &self.pivots, &mut self.workspace),
                #[cfg(feature = "faer")]
                Lapack::Faer(faer) => {
                    let factors = self.matrix.as_mut_ptr();
                    self.permutation.iter_mut().for_each(|rows| faer.solve(factors, rows, x.as_mut_ptr(), None));
                    Ok(())
                }
            }
        }
    }

    fn check_fit(&self, b: &DeviceMat<T>) -> Result<()> {
        let fits = b.order() == Order::ColMajor && b.rows() == self.matrix.rows() && b.cols() <= self.sides;
        ensure!(fits && b.cuda_stream() == self.matrix.cuda_stream(), "the right sides do not fit");
        Ok(())
    }

    pub fn factors(&self) -> &DeviceMat<T> {
        &self.matrix
    }

    /// Counted from 0.
    pub fn pivots(&self) -> Result<Vec<usize>> {
        #[cfg(feature = "faer")]
        if let Some(permutation) = &self.permutation {
            return Ok(permutation.pivots());
        }
        Ok(self.pivots.download()?.as_slice()[..self.matrix.rows()].iter().map(|&row| (row - 1) as usize).collect())
    }
}
