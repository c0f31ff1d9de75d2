//! A square matrix stored block by block.

use std::ops::Range;

use anyhow::Result;
use tilewright::{Device, DeviceMat, Float, Mat, MatRef};

/// How the blocks are allocated.
#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Storage {
    /// All in one allocation
    Contiguous,
    /// One allocation for each block
    PerBlock,
}

/// Cuts a matrix of `order` into blocks of `size`. The last row and column of them may be narrower.
#[derive(Clone, Copy)]
pub(super) struct Grid {
    pub order: usize,
    pub size: usize,
}

impl Grid {
    pub fn count(self) -> usize {
        self.order.div_ceil(self.size)
    }

    pub fn span(self, index: usize) -> Range<usize> {
        index * self.size..self.order.min((index + 1) * self.size)
    }

    /// Each block's rows and columns, row by row.
    pub fn blocks(self) -> impl Iterator<Item = (Range<usize>, Range<usize>)> {
        (0..self.count()).flat_map(move |i| (0..self.count()).map(move |j| (self.span(i), self.span(j))))
    }

    /// Cuts a run of allocations into the blocks' values.
    pub fn split<'a, T>(self, allocations: impl IntoIterator<Item = &'a mut [T]>) -> Vec<&'a mut [T]> {
        let (mut lens, mut blocks) = (self.blocks().map(|(rows, cols)| rows.len() * cols.len()), Vec::new());
        for mut rest in allocations {
            while !rest.is_empty() {
                blocks.extend(lens.next().and_then(|len| rest.split_off_mut(..len)));
            }
        }
        blocks
    }
}

pub(super) struct Blocked<T: Float> {
    pub grid: Grid,
    pub allocations: Vec<DeviceMat<T>>,
}

impl<T: Float> Blocked<T> {
    pub fn new(device: &Device, matrix: &Mat<T>, grid: Grid, storage: Storage) -> Result<Self> {
        let blocks = grid.blocks().map(|(rows, cols)| Ok(matrix.view().block(rows, cols)?.iter().collect()));
        let blocks: Vec<Vec<T>> = blocks.collect::<Result<_>>()?;
        let allocations = match storage {
            Storage::Contiguous => vec![device.upload(blocks.concat())?],
            Storage::PerBlock => blocks.iter().map(|block| device.upload(block)).collect::<Result<_, _>>()?,
        };
        Ok(Self { grid, allocations })
    }

    /// Each block's address on the device, row by row.
    pub fn addresses(&mut self) -> Vec<i64> {
        let starts: Vec<i64> = self.allocations.iter_mut().map(|allocation| allocation.as_mut_ptr() as i64).collect();
        let [mut next] = starts[..] else { return starts };
        let bytes = self.grid.blocks().map(|(rows, cols)| (rows.len() * cols.len() * size_of::<T>()) as i64);
        bytes
            .map(|bytes| {
                let start = next;
                next += bytes;
                start
            })
            .collect()
    }

    pub fn gather(&self) -> Result<Mat<T>> {
        let mut copies: Vec<Mat<T>> = self.allocations.iter().map(DeviceMat::download).collect::<Result<_, _>>()?;
        let mut matrix = Mat::zeros(self.grid.order, self.grid.order)?;
        for ((rows, cols), values) in self.grid.blocks().zip(self.grid.split(copies.iter_mut().map(Mat::as_mut_slice)))
        {
            let block = MatRef::row_major(values, rows.len(), cols.len())?;
            matrix.view_mut().block(rows, cols)?.copy_from(block)?;
        }
        Ok(matrix)
    }
}
