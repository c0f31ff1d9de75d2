//! Copies within and between address spaces.

use crate::cuda::Gpu;
use crate::layout::Order;
use crate::view::Location;
use crate::{Device, DeviceMat, Element, Error, Host, Mat, MatMut, MatRef, Operand, Place, Resident, Result, cpu};

impl Device {
    /// Copies a host matrix to this device, where products, solves and windows then use it with no further copy.
    /// On `auto` that is the first GPU if one can be used.
    pub fn upload<T: Element>(&self, matrix: impl Operand<Elem = T, Place = Host>) -> Result<DeviceMat<T>> {
        let matrix = matrix.as_view();
        matrix.copy_to(self.home(), matrix.layout().nearest_order())
    }

    /// A row-major matrix of zeros on this device.
    pub fn zeros<T: Element>(&self, rows: usize, cols: usize) -> Result<DeviceMat<T>> {
        let mut matrix = Mat::allocate(self.home(), rows, cols, Order::RowMajor)?;
        if let Location::Cuda(ordinal) = self.home() {
            Gpu::open(ordinal)?.fill(matrix.view_mut(), T::default())?;
        }
        Ok(matrix)
    }
}

impl<T: Element> MatRef<'_, T, Resident> {
    /// Waits for the work that produces the matrix, and copies it to host memory.
    pub fn download(self) -> Result<Mat<T>> {
        self.copy_to(Location::Host, self.layout().nearest_order())
    }
}

impl<T: Element, P: Place> MatRef<'_, T, P> {
    /// A dense copy in the given order, in the same place.
    pub fn to_mat(self, order: Order) -> Result<Mat<T, P>> {
        self.copy_to(self.location(), order)
    }

    pub(crate) fn copy_to<Q: Place>(self, location: Location, order: Order) -> Result<Mat<T, Q>> {
        let mut copy = Mat::allocate(location, self.rows(), self.cols(), order)?;
        copy.view_mut().copy_from(self)?;
        Ok(copy)
    }
}

impl<T: Element, P: Place> MatMut<'_, T, P> {
    /// Overwrites this matrix with `source`, which has the same shape and may live anywhere. A copy to or from host
    /// memory is complete when this returns.
    pub fn copy_from(&mut self, source: impl Operand<Elem = T>) -> Result<()> {
        let source = source.as_view();
        if source.shape() != self.shape() {
            let ((m, n), (rows, cols)) = (source.shape(), self.shape());
            return Err(Error::Shape(format!("cannot copy a {m}×{n} matrix into a {rows}×{cols} one")));
        }
        copy(source.placed(), self.view_mut().placed())
    }
}

fn copy<T: Element>(source: MatRef<T, Resident>, mut target: MatMut<T, Resident>) -> Result<()> {
    if source.is_empty() {
        return Ok(());
    }
    let (from, to) = (source.location(), target.view().location());
    // The bus carries dense runs only, so any other layout is rearranged on the side that has it.
    let order = source.layout().nearest_order();
    match (from, to) {
        (Location::Host, Location::Host) => cpu::copy(source.placed(), target.placed()),
        (Location::Cuda(ordinal), _) if from == to => Gpu::open(ordinal)?.copy(source, target)?,
        (Location::Cuda(_), Location::Cuda(_)) => target.copy_from(source.download()?)?,
        _ if !source.layout().is_dense(order) => target.copy_from(source.to_mat(order)?)?,
        _ if !target.layout().is_dense(order) => target.copy_from(source.copy_to::<Resident>(to, order)?)?,
        (Location::Host, Location::Cuda(ordinal)) => Gpu::open(ordinal)?.upload(source.placed(), target, order)?,
        (Location::Cuda(ordinal), Location::Host) => Gpu::open(ordinal)?.download(source, target.placed(), order)?,
    }
    Ok(())
}
