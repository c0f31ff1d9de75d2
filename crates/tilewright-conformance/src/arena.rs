//! Lays a matrix out with awkward strides inside poisoned storage, on the host or on the device.

use anyhow::{Result, ensure};
use tilewright::{Device, Element, Host, Mat, MatMut, MatRef, Order, Place, Resident};

/// Poisoned values before and after the matrix. A multiple of 16 bytes, so that aligned layouts stay aligned.
const MARGIN: usize = 64;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Arrangement {
    Dense(Order),
    /// Lines start on 16-byte boundaries, whatever their length.
    Aligned(Order),
    /// An odd start and an odd pitch.
    Unaligned(Order),
    RowsReversed,
    BothReversed,
    /// Neither stride is 1.
    Scattered,
}

impl Arrangement {
    pub const ALL: [Self; 9] = [
        Self::Dense(Order::RowMajor),
        Self::Dense(Order::ColMajor),
        Self::Aligned(Order::RowMajor),
        Self::Aligned(Order::ColMajor),
        Self::Unaligned(Order::RowMajor),
        Self::Unaligned(Order::ColMajor),
        Self::RowsReversed,
        Self::BothReversed,
        Self::Scattered,
    ];

    fn start_and_strides(self, rows: usize, cols: usize) -> (usize, (isize, isize)) {
        let lines = |order, pitch: fn(usize) -> usize| match order {
            Order::RowMajor => (pitch(cols) as isize, 1),
            Order::ColMajor => (1, pitch(rows) as isize),
        };
        match self {
            Self::Dense(order) => (MARGIN, lines(order, |len| len)),
            Self::Aligned(order) => (MARGIN, lines(order, |len| len.next_multiple_of(4) + 4)),
            Self::Unaligned(order) => (MARGIN + 1, lines(order, |len| (len + 2) | 1)),
            Self::RowsReversed => (MARGIN, (-(cols as isize), 1)),
            Self::BothReversed => (MARGIN + 3, (-(cols as isize) - 1, -1)),
            Self::Scattered => (MARGIN + 2, (2, 2 * rows as isize + 3)),
        }
    }
}

/// A place that a test can move matrices to and from.
pub(crate) trait Residence: Place + Sized {
    fn put<T: Element>(device: &Device, matrix: &Mat<T>) -> Result<Mat<T, Self>>;
    fn fetch<T: Element>(matrix: &Mat<T, Self>) -> Result<Mat<T>>;
}

impl Residence for Host {
    fn put<T: Element>(_: &Device, matrix: &Mat<T>) -> Result<Mat<T>> {
        Ok(matrix.clone())
    }

    fn fetch<T: Element>(matrix: &Mat<T>) -> Result<Mat<T>> {
        Ok(matrix.clone())
    }
}

impl Residence for Resident {
    fn put<T: Element>(device: &Device, matrix: &Mat<T>) -> Result<Mat<T, Self>> {
        Ok(device.upload(matrix)?)
    }

    fn fetch<T: Element>(matrix: &Mat<T, Self>) -> Result<Mat<T>> {
        Ok(matrix.download()?)
    }
}

pub(crate) struct Arena<T: Element, P: Place> {
    storage: Mat<T, P>,
    original: Mat<T>,
    start: usize,
    shape: (usize, usize),
    strides: (isize, isize),
}

/// NaN as a float, and a value near the largest as an integer.
fn poison<T: Element>() -> T {
    let mut value = T::default();
    bytemuck::cast_slice_mut::<T, u32>(std::slice::from_mut(&mut value)).fill(0x7ffd_ead7);
    value
}

impl<T: Element, P: Residence> Arena<T, P> {
    pub fn new(device: &Device, matrix: &Mat<T>, arrangement: Arrangement) -> Result<Self> {
        let shape @ (rows, cols) = matrix.shape();
        let (start, strides) = arrangement.start_and_strides(rows, cols);
        let span =
            rows.saturating_sub(1) * strides.0.unsigned_abs() + cols.saturating_sub(1) * strides.1.unsigned_abs();
        let mut original = Mat::from_fn(start + span + MARGIN, 1, |_, _| poison())?;
        write(original.strided_view_mut(start, shape, strides)?, matrix.view().iter());
        Ok(Self { storage: P::put(device, &original)?, original, start, shape, strides })
    }

    pub fn view(&self) -> Result<MatRef<'_, T, P>> {
        Ok(self.storage.strided_view(self.start, self.shape, self.strides)?)
    }

    pub fn view_mut(&mut self) -> Result<MatMut<'_, T, P>> {
        Ok(self.storage.strided_view_mut(self.start, self.shape, self.strides)?)
    }

    pub fn check_unchanged(&self) -> Result<()> {
        ensure!(same_bits(&P::fetch(&self.storage)?, &self.original), "an input was changed");
        Ok(())
    }

    /// The matrix as it is now, once the gaps around it are found untouched.
    pub fn result(&self) -> Result<Mat<T>> {
        let (now, mut expected) = (P::fetch(&self.storage)?, self.original.clone());
        let entries = now.strided_view(self.start, self.shape, self.strides)?;
        write(expected.strided_view_mut(self.start, self.shape, self.strides)?, entries.iter());
        ensure!(same_bits(&now, &expected), "memory outside the output was changed");
        Ok(Mat::from_vec(entries.iter().collect(), self.shape.0, self.shape.1, Order::RowMajor)?)
    }
}

/// Entry by entry, so that the library's own copies are not trusted.
fn write<T: Element>(mut target: MatMut<T>, values: impl Iterator<Item = T>) {
    let (cols, mut row, mut col) = (target.cols(), 0, 0);
    for value in values {
        *target.get_mut(row, col).expect("as many values as entries") = value;
        (row, col) = if col + 1 < cols { (row, col + 1) } else { (row + 1, 0) };
    }
}

pub(crate) fn same_bits<T: Element>(a: &Mat<T>, b: &Mat<T>) -> bool {
    a.shape() == b.shape() && bytemuck::cast_slice::<T, u8>(a.as_slice()) == bytemuck::cast_slice::<T, u8>(b.as_slice())
}
