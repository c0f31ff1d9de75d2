//! Moves matrices within and between address spaces, in the way that a device's memory mode asks for.

mod batch;
mod overlap;
pub(crate) mod written;

pub(crate) use batch::Staged;
pub(crate) use overlap::Overlap;

use crate::core::complex::conjugated;
use crate::core::element::cast;
use crate::core::erased::{AnyView, AnyViewMut, with_element, with_real};
use crate::core::layout::{Layout, Order};
use crate::core::trace::{SpanKind, memory_span};
use crate::core::view::Location;
use crate::core::{View, ViewMut};
use crate::engine::cpu::{self, Cpu, Stores};
use crate::engine::cuda::runtime::{Gpu, check_not_capturing};
use crate::{Element, Mat, MatMut, MatRef, Memory, Place, Resident, Result, Scalar};

/// Below this, the driver's own copy is done before threads could have started.
const LEAST_OVERLAPPED_BYTES: usize = 256 << 10;
/// The bus is slow at shorter lines, so those are gathered first.
const LEAST_LINE_BYTES: usize = 256;
/// The most that is rearranged on the device at a time.
const MOST_REARRANGED_BYTES: usize = 256 << 20;

#[derive(Clone)]
pub(crate) struct Mover {
    /// Its threads do the host's part.
    pub cpu: Cpu,
    pub memory: Memory,
    pub limit: Option<usize>,
}

/// Whether the bus carries a matrix at full speed, as lines in `order`.
fn has_long_lines<T>(layout: Layout, order: Order) -> bool {
    layout.is_dense(order)
        || (layout.pitch(order).is_some() && layout.lines(order).1 * size_of::<T>() >= LEAST_LINE_BYTES)
}

fn bytes_of<T: Element>(view: View<T>) -> usize {
    view.rows() * view.cols() * size_of::<T>()
}

impl Mover {
    /// A matrix whose entries are yet to be written, by a kernel if it is on a GPU.
    pub fn allocate<T: Element, P: Place>(
        &self,
        location: Location,
        shape: (usize, usize),
        order: Order,
    ) -> Result<Mat<T, P>> {
        let matrix = self.reserve(location, shape, order, false)?;
        self.prefetch(matrix.view().placed()).map(|()| matrix)
    }

    /// The same with no prefetch. Host memory that `is_for_downloads` is made ready for them, since they would meet new
    /// pages only a few at a time.
    pub fn reserve<T: Element, P: Place>(
        &self,
        location: Location,
        (rows, cols): (usize, usize),
        order: Order,
        is_for_downloads: bool,
    ) -> Result<Mat<T, P>> {
        match location.gpu()? {
            Some(gpu) => {
                Ok(gpu.allocate_buffer(rows, cols, self.memory.is_managed())?.into_matrix((rows, cols), order).placed())
            }
            None => Mat::from_vec(self.cpu.zeroed(rows, cols, is_for_downloads)?, rows, cols, order).map(Mat::placed),
        }
    }

    /// A dense copy at `location`.
    #[inline(never)]
    pub fn copy_of<T: Element, P: Place, Q: Place>(
        &self,
        source: MatRef<T, P>,
        location: Location,
        order: Order,
    ) -> Result<Mat<T, Q>> {
        if source.location() != Location::Host {
            let mut copy = self.reserve(location, source.shape(), order, true)?;
            self.prefetch(copy.view().placed())?;
            return self.copy(source, copy.view_mut()).map(|()| copy);
        }
        let mut copy = self.reserve(location, source.shape(), order, false)?;
        self.copy_any(source.erased(), copy.view_mut().erased(), true).map(|()| copy)
    }

    /// The same matrix at `location`, copied only if it is elsewhere.
    pub fn moved_to<T: Element, P: Place, Q: Place>(&self, matrix: Mat<T, P>, location: Location) -> Result<Mat<T, Q>> {
        match matrix.view() {
            view if view.location() == location => Ok(matrix.placed()),
            view => self.copy_of(view, location, matrix.order()),
        }
    }

    /// Copies between two matrices of one shape. A copy to or from host memory is complete when this returns.
    pub fn copy<T: Element, P: Place, Q: Place>(&self, source: MatRef<T, P>, target: MatMut<T, Q>) -> Result<()> {
        self.copy_any(source.erased(), target.erased(), false)
    }

    fn copy_any(&self, source: AnyView, target: AnyViewMut, is_new: bool) -> Result<()> {
        with_element!(source.dtype(), T => self.copy_typed::<T>(source.typed(), target.typed(), is_new))
    }

    /// Converts between matrices of one shape that live together. A complex source has a complex target.
    pub fn convert(&self, source: AnyView, target: AnyViewMut) -> Result<()> {
        match target {
            AnyViewMut::Complex64(target) => self.convert_parts(source, target),
            AnyViewMut::Complex128(target) => self.convert_parts(source, target),
            AnyViewMut::F32(_) | AnyViewMut::F64(_) | AnyViewMut::I32(_) | AnyViewMut::I64(_) => {
                with_real!(source.dtype(), S => with_real!(target.dtype(), T => {
                    let (source, target): (View<S>, ViewMut<T>) = (source.typed(), target.typed());
                    match source.location().gpu()? {
                        Some(gpu) => gpu.cast(source, target)?,
                        None => cpu::combine(source.placed(), target.placed(), |_, value, _| cast(value)),
                    }
                }));
                Ok(())
            }
        }
    }

    fn convert_parts<T: Scalar>(&self, source: AnyView, mut target: ViewMut<T>) -> Result<()> {
        for index in 0..2 {
            let part = target.view_mut().part(index);
            match (source.part(index), part.view().location().gpu()?) {
                (Some(source), _) => self.convert(source, part.erased())?,
                (None, Some(gpu)) => gpu.fill(part, Default::default())?,
                (None, None) => self.cpu.update(part.placed(), |_| Default::default()),
            }
        }
        let is_conjugated = with_element!(source.dtype(), S => source.typed::<S, Resident>().is_conjugated());
        if is_conjugated { self.conjugate(target) } else { Ok(()) }
    }

    fn conjugate<T: Element>(&self, target: ViewMut<T>) -> Result<()> {
        match target.view().location().gpu()? {
            Some(gpu) => gpu.conjugate(target)?,
            None => self.cpu.update(target.placed(), conjugated),
        }
        Ok(())
    }

    fn copy_typed<T: Element>(&self, source: View<T>, mut target: ViewMut<T>, is_new: bool) -> Result<()> {
        assert_eq!(source.shape(), target.shape());
        match (source.location(), target.view().location()) {
            _ if source.is_empty() => Ok(()),
            places if source.is_conjugated() && places != (Location::Host, Location::Host) => {
                self.copy_typed(source.stored(), target.view_mut(), is_new).and_then(|()| self.conjugate(target))
            }
            (Location::Host, _) => self.copy_from_host(source.placed(), target, is_new),
            (Location::Cuda(ordinal), Location::Host) => self.download(Gpu::open(ordinal)?, source, target.placed()),
            (from @ Location::Cuda(ordinal), to) if from == to => Gpu::open(ordinal)?.copy(source, target),
            _ => self.copy(self.on_host(source)?.view(), target),
        }
    }

    /// A host copy in the matrix's own order.
    pub fn on_host<T: Element, P: Place>(&self, source: MatRef<T, P>) -> Result<Mat<T>> {
        self.copy_of(source, Location::Host, source.layout().nearest_order())
    }

    /// Whether copies go through [`Overlap`].
    pub fn overlaps(&self) -> bool {
        matches!(self.memory, Memory::Auto | Memory::Pinned)
    }

    fn overlaps_for(&self, bytes: usize) -> bool {
        self.memory == Memory::Pinned || (self.overlaps() && bytes >= LEAST_OVERLAPPED_BYTES)
    }

    fn prefetch<T: Element>(&self, matrix: View<T>) -> Result<()> {
        match (self.memory, matrix.location()) {
            (Memory::ManagedPrefetch, Location::Cuda(ordinal)) => Gpu::open(ordinal)?.prefetch(matrix),
            _ => Ok(()),
        }
    }

    /// No work is queued on a target that `is_new`.
    fn copy_from_host<T: Element>(&self, source: MatRef<T>, mut target: ViewMut<T>, is_new: bool) -> Result<()> {
        let (bytes, order) = (bytes_of(target.view()), source.layout().nearest_order());
        let gpu = match target.view().location() {
            Location::Cuda(ordinal) if bytes > 0 => Gpu::open(ordinal)?,
            Location::Cuda(_) => return Ok(()),
            Location::Host => {
                self.cpu.copy(source, target.placed(), Stores::Cached);
                return Ok(());
            }
        };
        if gpu.is_managed(target.view()) {
            gpu.write_managed(target.view_mut(), is_new, |target| {
                let _span = memory_span("write managed memory", SpanKind::Host, bytes);
                self.cpu.copy(source, target, Stores::Cached);
            })?;
            return self.prefetch(target.view());
        }
        if !has_long_lines::<T>(target.layout(), order) {
            return target.into_pieces(order, self.most_rearranged::<T>()).try_for_each(|(rows, cols, piece)| {
                let mut dense = gpu.allocate(piece.rows(), piece.cols())?.into_matrix(piece.shape(), order);
                self.copy(source.sub(rows, cols), dense.view_mut())?;
                gpu.copy(dense.view(), piece)
            });
        }
        if self.overlaps_for(bytes) {
            let mut overlap = Overlap::<T>::new(gpu, &self.cpu)?;
            return overlap.upload(source, target).and_then(|()| overlap.drain());
        }
        match has_long_lines::<T>(source.layout(), order) {
            true => gpu.upload(source, target, order),
            false => gpu.upload(self.on_host(source)?.view(), target, order),
        }
    }

    fn download<T: Element>(&self, gpu: &'static Gpu, source: View<T>, target: MatMut<T>) -> Result<()> {
        check_not_capturing()?; // Before anything counts as written.
        let (bytes, order) = (bytes_of(source), target.layout().nearest_order());
        if let Some(source) = gpu.read_managed(source, self.memory == Memory::ManagedPrefetch)? {
            written::note();
            let _span = memory_span("read managed memory", SpanKind::Host, bytes);
            self.cpu.copy(source, target, Stores::Cached);
            return Ok(());
        }
        if !has_long_lines::<T>(source.layout(), order) {
            return target.into_pieces(order, self.most_rearranged::<T>()).try_for_each(|(rows, cols, piece)| {
                let mut dense = gpu.allocate(piece.rows(), piece.cols())?.into_matrix(piece.shape(), order);
                gpu.copy(source.sub(rows, cols), dense.view_mut())?;
                self.copy(dense.view(), piece)
            });
        }
        if self.overlaps_for(bytes) {
            let mut overlap = Overlap::new(gpu, &self.cpu)?;
            overlap.compute(|| Ok(()))?;
            return overlap.download(source, target).and_then(|()| overlap.drain());
        }
        match has_long_lines::<T>(target.layout(), order) {
            true => {
                written::note();
                gpu.download(source, target, order)
            }
            false => self.copy(self.copy_of::<_, _, crate::Host>(source, Location::Host, order)?.view(), target),
        }
    }

    fn most_rearranged<T>(&self) -> usize {
        self.limit.map_or(MOST_REARRANGED_BYTES, |limit| MOST_REARRANGED_BYTES.min(limit / 8)) / size_of::<T>()
    }
}
