//! Copies within and between address spaces.

use crate::cuda::Gpu;
use crate::layout::Order;
use crate::view::Location;
use crate::{
    BatchMut, BatchRef, Device, DeviceMat, Element, Error, Host, Mat, MatMut, MatRef, Operand, Place, Resident, Result,
    cpu,
};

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

impl<T: Element, P: Place> BatchRef<'_, T, P> {
    /// A copy at `location`, one matrix below the other in row-major order.
    pub(crate) fn stack_at<Q: Place>(self, location: Location) -> Result<Mat<T, Q>> {
        let (rows, cols) = self.shape();
        let mut stack = Mat::allocate(location, rows.saturating_mul(self.len()), cols, Order::RowMajor)?;
        BatchMut::stacked(stack.view_mut(), self.len())?.copy_from(self)?;
        Ok(stack)
    }
}

impl<T: Element, P: Place> BatchMut<'_, T, P> {
    /// Overwrites each matrix with the same one of `source`, which may live anywhere.
    pub(crate) fn copy_from<Q: Place>(&mut self, source: BatchRef<T, Q>) -> Result<()> {
        let ((rows, cols), len) = (self.shape(), self.len());
        if len == 0 || rows == 0 || cols == 0 {
            return Ok(());
        }
        assert_eq!((source.shape(), source.len()), ((rows, cols), len));
        if let (Some(from), Some(mut to)) = (source.as_stack(), self.as_stack_mut()) {
            return to.copy_from(from);
        }
        let (from, to) = (source.location(), self.view().location());
        if from != to {
            // Scattered matrices are gathered first, so that they cross the bus in one copy.
            let stack = source.stack_at::<Resident>(if source.as_stack().is_some() { to } else { from })?;
            return self.copy_from(BatchRef::stacked(stack.view(), len)?);
        }
        if len <= rows || from == Location::Host {
            return (0..len).try_for_each(|index| self.at_mut(index).copy_from(source.at(index)));
        }
        // A launch for each row is fewer than one for each matrix.
        (0..rows).try_for_each(|row| {
            let source = source.block(row..row + 1, 0..cols).first_rows();
            self.view_mut().block(row..row + 1, 0..cols).first_rows().copy_from(source)
        })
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
