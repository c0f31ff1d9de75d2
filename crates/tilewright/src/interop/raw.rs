//! Views of memory that is known only by its address.

use crate::core::layout::Layout;
use crate::core::view::Location;
use crate::{Device, Element, Error, MatMut, MatRef, Place, Resident, Result};

/// # Safety
/// As [`MatRef::from_parts`].
unsafe fn checked<'a, T: Element, P: Place>(
    origin: *const T,
    (rows, cols): (usize, usize),
    (row_stride, col_stride): (isize, isize),
    location: Location,
) -> Result<MatRef<'a, T, P>> {
    let layout = Layout { rows, cols, row_stride, col_stride };
    layout.origin_within(isize::MAX as usize / size_of::<T>())?;
    // A kernel loads both parts of a complex value at once.
    let alignment = if location == Location::Host { align_of::<T>() } else { size_of::<T>() };
    if !layout.is_empty() && (origin.is_null() || !origin.addr().is_multiple_of(alignment)) {
        return Err(Error::InvalidView(format!("the address {origin:?} is null, or not aligned for {}", T::DTYPE)));
    }
    // SAFETY: the caller's contract.
    Ok(unsafe { MatRef::from_parts(origin, layout, location) })
}

impl<T: Element> MatRef<'_, T> {
    /// Views host memory. `origin` is the address of entry `(0, 0)`, and the strides count elements.
    ///
    /// # Safety
    /// The entries must lie in one allocation, be initialised, and not be written while the view lives.
    pub unsafe fn from_raw_parts(origin: *const T, shape: (usize, usize), strides: (isize, isize)) -> Result<Self> {
        // SAFETY: the caller's contract.
        unsafe { checked(origin, shape, strides, Location::Host) }
    }
}

impl<T: Element> MatMut<'_, T> {
    /// As [`MatRef::from_raw_parts`], for writing. Strides that give two entries one address are an error.
    ///
    /// # Safety
    /// The entries must lie in one allocation, be initialised, and be used by nothing else while the view lives.
    pub unsafe fn from_raw_parts(origin: *mut T, shape: (usize, usize), strides: (isize, isize)) -> Result<Self> {
        // SAFETY: the caller's contract.
        let view = unsafe { checked(origin, shape, strides, Location::Host) }?;
        // SAFETY: the same, and the entries are distinct.
        view.layout().check_distinct().map(|()| unsafe { Self::from_view(view) })
    }
}

impl Device {
    /// Views memory on this device that was allocated by other code. `origin` is the address of entry `(0, 0)`, and
    /// the strides count elements. [`in_stream`](Self::in_stream) has an example.
    ///
    /// # Safety
    /// The entries must lie in one allocation that the GPU's primary context can reach, or in host memory for the CPU
    /// device. A call may return before it has read them: they must stay allocated and unchanged until it has, which
    /// [`in_stream`](Self::in_stream) or [`synchronize`](Self::synchronize) can see to.
    pub unsafe fn view_raw<'a, T: Element>(
        &self,
        origin: *const T,
        shape: (usize, usize),
        strides: (isize, isize),
    ) -> Result<MatRef<'a, T, Resident>> {
        // SAFETY: the caller's contract.
        unsafe { checked(origin, shape, strides, self.upload_location()) }
    }

    /// As [`view_raw`](Self::view_raw), for writing. Strides that give two entries one address are an error.
    ///
    /// # Safety
    /// As there; also, nothing else may use the entries until the calls that write them are done.
    pub unsafe fn view_raw_mut<'a, T: Element>(
        &self,
        origin: *mut T,
        shape: (usize, usize),
        strides: (isize, isize),
    ) -> Result<MatMut<'a, T, Resident>> {
        // SAFETY: the caller's contract.
        let view = unsafe { self.view_raw(origin, shape, strides) }?;
        // SAFETY: the same, and the entries are distinct.
        view.layout().check_distinct().map(|()| unsafe { MatMut::from_view(view) })
    }
}

#[cfg(any(feature = "faer", feature = "nalgebra", feature = "ndarray"))]
impl<T: Element> MatRef<'_, T> {
    /// # Safety
    /// As [`from_raw_parts`](Self::from_raw_parts), for a view that another library has checked.
    pub(super) unsafe fn from_foreign(origin: *const T, (rows, cols): (usize, usize), strides: (isize, isize)) -> Self {
        let layout = Layout { rows, cols, row_stride: strides.0, col_stride: strides.1 };
        // SAFETY: the caller's contract.
        unsafe { Self::from_parts(origin, layout, Location::Host) }
    }
}
