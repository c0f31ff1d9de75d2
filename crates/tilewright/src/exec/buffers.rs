//! Owned matrices in pinned and in managed memory.

use std::fmt;

use crate::core::sealed::Sealed;
use crate::engine::cuda::runtime::PinnedBuffer;
use crate::{Device, DeviceMat, Element, Host, Mat, MatMut, MatRef, Memory, Operand, Order, Resident, Result};

/// A row-major host matrix in page-locked memory, which a GPU copies to and from at the bus's full speed, with no work
/// on the host. Locking takes far longer than a copy, so it pays for a matrix that is used many times.
///
/// ```
/// use tilewright::{Device, PinnedMat};
///
/// let dev = Device::cpu();
/// let (mut a, mut c) = (PinnedMat::zeros(&dev, 1, 2)?, PinnedMat::zeros(&dev, 1, 1)?);
/// a.as_mut_slice().copy_from_slice(&[3.0, 4.0]);
/// dev.gemm(1.0, &a, a.view().t(), 0.0, c.view_mut())?;
/// assert_eq!(c.as_slice(), [25.0]);
/// # Ok::<(), tilewright::Error>(())
/// ```
pub struct PinnedMat<T: Element> {
    storage: Storage<T>,
    shape: (usize, usize),
}

enum Storage<T> {
    Ordinary(Vec<T>),
    Pinned(PinnedBuffer),
}

impl<T: Element> PinnedMat<T> {
    /// A matrix of zeros. If `device` has no GPU, it is in ordinary memory.
    pub fn zeros(device: &Device, rows: usize, cols: usize) -> Result<Self> {
        let bytes = (rows as u128 * cols as u128).saturating_mul(size_of::<T>() as u128);
        let storage = match device.upload_location().gpu()? {
            Some(gpu) => Storage::Pinned(gpu.allocate_pinned(bytes)?),
            None => Storage::Ordinary(Mat::zeros(rows, cols)?.into_vec()),
        };
        Ok(Self { storage, shape: (rows, cols) })
    }

    /// `(rows, cols)`.
    pub fn shape(&self) -> (usize, usize) {
        self.shape
    }

    /// The entries, row after row.
    pub fn as_slice(&self) -> &[T] {
        match &self.storage {
            Storage::Ordinary(values) => values,
            Storage::Pinned(buffer) => buffer.as_slice(),
        }
    }

    /// The entries, row after row.
    pub fn as_mut_slice(&mut self) -> &mut [T] {
        match &mut self.storage {
            Storage::Ordinary(values) => values,
            Storage::Pinned(buffer) => buffer.as_mut_slice(),
        }
    }

    /// Borrows the matrix.
    pub fn view(&self) -> MatRef<'_, T> {
        MatRef::row_major(self.as_slice(), self.shape.0, self.shape.1).expect("the storage has this shape")
    }

    /// Borrows the matrix for writing.
    pub fn view_mut(&mut self) -> MatMut<'_, T> {
        let (rows, cols) = self.shape;
        MatMut::row_major(self.as_mut_slice(), rows, cols).expect("the storage has this shape")
    }
}

/// A row-major matrix in managed memory, which both kernels and the host use in place. The driver moves its pages as
/// they are touched. **This has been tested against a stand-in for the driver, and not on hardware.**
///
/// ```
/// use tilewright::{Device, ManagedMat};
///
/// let dev = Device::cpu();
/// let (mut a, mut c) = (ManagedMat::zeros(&dev, 1, 2)?, ManagedMat::zeros(&dev, 1, 1)?);
/// a.with_host(|values| values.copy_from_slice(&[3.0, 4.0]))?;
/// a.prefetch()?;
/// dev.gemm(1.0, &a, a.view().t(), 0.0, c.view_mut())?;
/// assert_eq!(c.with_host(|values| values[0])?, 25.0);
/// # Ok::<(), tilewright::Error>(())
/// ```
pub struct ManagedMat<T: Element>(DeviceMat<T>);

impl<T: Element> ManagedMat<T> {
    /// A matrix of zeros. If `device` has no GPU, it is in ordinary memory.
    ///
    /// A card that cannot hold all managed memory may hang, so this gives
    /// [`OutOfMemory`](crate::Error::OutOfMemory) unless the card has that much free, counting what is held already.
    pub fn zeros(device: &Device, rows: usize, cols: usize) -> Result<Self> {
        device.clone().with_memory(Memory::Managed).zeros(rows, cols).map(Self)
    }

    /// `(rows, cols)`.
    pub fn shape(&self) -> (usize, usize) {
        self.0.shape()
    }

    /// Borrows the matrix, as one that lives on the device.
    pub fn view(&self) -> MatRef<'_, T, Resident> {
        self.0.view()
    }

    /// The same, for writing.
    pub fn view_mut(&mut self) -> MatMut<'_, T, Resident> {
        self.0.view_mut()
    }

    /// Waits for the work that is queued on the device, and lends `work` the entries, row after row.
    pub fn with_host<R>(&mut self, work: impl FnOnce(&mut [T]) -> R) -> Result<R> {
        let lend =
            |matrix: MatMut<T>| work(matrix.into_dense_slice(Order::RowMajor).expect("an owned matrix is dense"));
        match self.view().location().gpu()? {
            Some(_) if self.view().is_empty() => Ok(lend(MatMut::column(&mut []))),
            Some(gpu) => gpu.write_managed(self.view_mut(), false, lend),
            None => Ok(lend(self.view_mut().placed())),
        }
    }

    /// Starts moving the pages to the card, on a stream of the matrix's own, and makes later work wait for them. On a
    /// card that cannot prefetch, it does nothing.
    pub fn prefetch(&self) -> Result<()> {
        self.view().location().gpu()?.map_or(Ok(()), |gpu| gpu.prefetch(self.view()))
    }
}

macro_rules! operand {
    ($type:ident in $place:ty) => {
        impl<T: Element> Sealed for $type<T> {}
        impl<T: Element> Operand for $type<T> {
            type Elem = T;
            type Place = $place;

            fn as_view(&self) -> MatRef<'_, T, $place> {
                self.view()
            }
        }

        impl<T: Element> fmt::Debug for $type<T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{}({:?})", stringify!($type), self.view())
            }
        }
    };
}
operand!(PinnedMat in Host);
operand!(ManagedMat in Resident);
