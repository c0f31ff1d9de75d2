//! Uploads, downloads, copies, conversions and fills.

use crate::core::layout::Order;
use crate::core::trace;
use crate::engine::cpu;
use crate::engine::transfer::written::overwriting;
use crate::{DType, Device, DeviceMat, Element, Error, Host, Mat, MatMut, MatRef, Operand, Place, Resident, Result};

impl Device {
    /// Copies a host matrix to this device, where products, solves and windows then use it with no further copy.
    /// On `auto` that is the first GPU if one can be used.
    pub fn upload<T: Element>(&self, matrix: impl Operand<Elem = T, Place = Host>) -> Result<DeviceMat<T>> {
        let (matrix, _span) = (matrix.as_view(), trace::host_span(|| "upload".into()));
        self.mover()?.copy_of(matrix, self.upload_location(), matrix.layout().nearest_order())
    }

    /// Waits for the work that produces a matrix, and copies it to host memory, with this device's memory mode and
    /// threads. [`DeviceMat::download`] does the same with the default ones.
    pub fn download<T: Element>(&self, matrix: impl Operand<Elem = T, Place = Resident>) -> Result<Mat<T>> {
        let _span = trace::host_span(|| "download".into());
        self.mover()?.on_host(matrix.as_view())
    }

    /// Overwrites `target` with `source`, which has the same shape, with this device's memory mode and threads. Each
    /// may live anywhere. A copy to or from host memory is complete when this returns.
    pub fn copy<T: Element, P: Place>(&self, source: impl Operand<Elem = T>, target: MatMut<'_, T, P>) -> Result<()> {
        let source = source.as_view();
        check_same_shape(source.shape(), target.shape())?;
        overwriting(|| self.mover()?.copy(source, target))
    }

    /// Overwrites `target` with `source`, which has the same shape and lives with it, but may have another type. Floats
    /// are rounded to the nearest. A target of integers must be able to hold every value of the source's type, and a
    /// complex source needs a complex target.
    ///
    /// ```
    /// let mut halves = [0f32; 2];
    /// tilewright::Device::cpu().convert(&[0.5f64, 1.5], tilewright::MatMut::column(&mut halves))?;
    /// assert_eq!(halves, [0.5, 1.5]);
    /// # Ok::<(), tilewright::Error>(())
    /// ```
    pub fn convert<S: Element, T: Element, P: Place>(
        &self,
        source: impl Operand<Elem = S, Place = P>,
        target: MatMut<'_, T, P>,
    ) -> Result<()> {
        let (source, location) = (source.as_view(), target.view().location());
        check_same_shape(source.shape(), target.shape())?;
        match (S::DTYPE, T::DTYPE) {
            (from, to) if from == to => return self.copy(source.known_as::<T>(), target),
            (DType::I32, _) | (_, DType::Complex64 | DType::Complex128) => {}
            (from, DType::F32 | DType::F64) if !from.is_complex() => {}
            (from, to) => return Err(Error::InvalidArgument(format!("{to} cannot hold every {from}"))),
        }
        if source.location() != location {
            let from = source.location();
            return Err(Error::WrongDevice(format!("the source lives on {from}, but the target on {location}")));
        }
        self.mover()?.convert(source.erased(), target.erased())
    }

    /// A row-major matrix of zeros on this device.
    pub fn zeros<T: Element>(&self, rows: usize, cols: usize) -> Result<DeviceMat<T>> {
        match self.upload_location().gpu()? {
            Some(_) => self.filled(rows, cols, T::default()),
            None => Mat::zeros(rows, cols).map(Mat::placed),
        }
    }

    /// A row-major matrix on this device with `value` in every entry. Nothing crosses the bus.
    pub fn filled<T: Element>(&self, rows: usize, cols: usize, value: T) -> Result<DeviceMat<T>> {
        let mut matrix = self.mover()?.allocate(self.upload_location(), (rows, cols), Order::RowMajor)?;
        matrix.view_mut().fill(value).map(|()| matrix)
    }
}

fn check_same_shape((m, n): (usize, usize), (rows, cols): (usize, usize)) -> Result<()> {
    if (m, n) != (rows, cols) {
        return Err(Error::Shape(format!("cannot copy a {m}×{n} matrix into a {rows}×{cols} one")));
    }
    Ok(())
}

impl<T: Element> DeviceMat<T> {
    /// Waits for the work that produces the matrix, and copies it to host memory.
    pub fn download(&self) -> Result<Mat<T>> {
        self.view().download()
    }
}

impl<T: Element> MatRef<'_, T, Resident> {
    /// Waits for the work that produces the matrix, and copies it to host memory.
    pub fn download(self) -> Result<Mat<T>> {
        Device::cpu().download(self)
    }
}

impl<T: Element, P: Place> MatRef<'_, T, P> {
    /// A dense copy in the given order, in the same place.
    pub fn to_mat(self, order: Order) -> Result<Mat<T, P>> {
        Device::cpu().mover()?.copy_of(self, self.location(), order)
    }
}

impl<T: Element, P: Place> MatMut<'_, T, P> {
    /// Overwrites this matrix with `source`, as [`Device::copy`] does with the default memory mode and threads.
    pub fn copy_from(&mut self, source: impl Operand<Elem = T>) -> Result<()> {
        Device::cpu().copy(source, self.view_mut())
    }

    /// Sets every entry to `value`, where the matrix lives. On a GPU the call does not wait.
    pub fn fill(&mut self, value: T) -> Result<()> {
        match self.view().location().gpu()? {
            Some(gpu) => gpu.fill(self.view_mut().placed(), value)?,
            None => cpu::update(self.view_mut().placed(), |_| value),
        }
        Ok(())
    }
}
