//! One way to factor and solve with either device's vendor library.

use anyhow::{Result, ensure};
use tilewright::{Device, DeviceMat, Float, MatRef, Order, Pivoting, Resident};

use super::{Cusolver, OpenBlas};

#[derive(Clone, Copy)]
pub(crate) enum Lapack<'a> {
    Gpu(&'a Cusolver),
    Cpu(&'a OpenBlas),
}

/// A square matrix as a peer wants it, with all the memory that factoring it needs.
pub(crate) struct PeerLu<'a, T: Float> {
    lapack: Lapack<'a>,
    matrix: DeviceMat<T>,
    /// One for each row, from 1 up, and then the status.
    pivots: DeviceMat<i32>,
    workspace: DeviceMat<T>,
}

impl<'a, T: Float> PeerLu<'a, T> {
    pub fn new(lapack: Lapack<'a>, device: &Device, a: MatRef<T, Resident>) -> Result<Self> {
        let matrix = a.to_mat(Order::ColMajor)?;
        let pivots = device.upload((1..=i32::try_from(a.rows() + 1)?).collect::<Vec<_>>())?;
        let on_gpu = matches!(lapack, Lapack::Gpu(_));
        ensure!(a.rows() == a.cols(), "the matrix is not square");
        ensure!([matrix.cuda_stream(), pivots.cuda_stream()].map(|s| s.is_some()) == [on_gpu; 2], "wrong device");
        let workspace_len = if let Lapack::Gpu(cusolver) = lapack { cusolver.getrf_workspace(&matrix)? } else { 0 };
        Ok(Self { lapack, matrix, pivots, workspace: device.zeros(workspace_len, 1)? })
    }

    pub fn reset(&mut self, a: MatRef<T, Resident>) -> Result<()> {
        Ok(self.matrix.view_mut().copy_from(a)?)
    }

    pub fn factor(&mut self, pivoting: Pivoting) -> Result<()> {
        let Self { lapack, matrix, pivots, workspace } = self;
        // SAFETY: `new` made all three for this peer and this shape.
        unsafe {
            match lapack {
                Lapack::Gpu(cusolver) => cusolver.getrf(matrix, workspace, pivots, pivoting == Pivoting::Partial),
                Lapack::Cpu(openblas) => openblas.getrf(matrix.rows(), 1, matrix.as_mut_ptr(), pivots.as_mut_ptr()),
            }
        }
    }

    /// Overwrites the column-major right sides with the solutions.
    pub fn solve(&mut self, b: &mut DeviceMat<T>) -> Result<()> {
        ensure!(b.order() == Order::ColMajor && b.rows() == self.matrix.rows(), "the right sides do not fit");
        ensure!(b.cuda_stream() == self.matrix.cuda_stream(), "the right sides are on another device");
        // SAFETY: the checks above, and the pivots are always in range.
        unsafe {
            match self.lapack {
                Lapack::Gpu(cusolver) => cusolver.getrs(&self.matrix, &mut self.pivots, b),
                Lapack::Cpu(openblas) => openblas.getrs(&self.matrix, &self.pivots, b),
            }
        }
    }

    pub fn factors(&self) -> &DeviceMat<T> {
        &self.matrix
    }

    /// Counted from 0.
    pub fn pivots(&self) -> Result<Vec<usize>> {
        Ok(self.pivots.download()?.as_slice()[..self.matrix.rows()].iter().map(|&row| (row - 1) as usize).collect())
    }
}
