//! Copies between the host and a card, of matrices whose rows or columns are contiguous on both sides.

use super::Gpu;
use super::driver::check;
use super::queue::check_not_capturing;
use super::stream::Stream;
use super::sys;
use crate::core::layout::Order;
use crate::core::trace::{Label, SpanKind};
use crate::core::{View, ViewMut};
use crate::{Element, MatMut, MatRef, Result};

/// The most that the driver takes between two lines.
const MOST_PITCH: usize = i32::MAX as usize;

#[derive(Clone, Copy)]
struct Side {
    address: usize,
    pitch: usize,
}

/// One copy, with lengths in bytes.
#[derive(Clone, Copy)]
pub(crate) struct Memcpy {
    is_upload: bool,
    host: Side,
    device: Side,
    line: usize,
    lines: usize,
}

impl Memcpy {
    /// Needs both matrices to [have lines](crate::core::layout::Layout::pitch) in `order`.
    pub fn upload<T: Element>(source: MatRef<T>, target: &mut ViewMut<T>, order: Order) -> Self {
        Self::new(true, source, target.view(), order)
    }

    pub fn download<T: Element>(source: View<T>, target: &mut MatMut<T>, order: Order) -> Self {
        Self::new(false, target.view(), source, order)
    }

    fn new<T: Element>(is_upload: bool, host: MatRef<T>, device: View<T>, order: Order) -> Self {
        assert_eq!(host.shape(), device.shape());
        let side = |view: View<T>| Side {
            address: view.as_ptr().expose_provenance(),
            pitch: view.layout().pitch(order).expect("both sides have lines") * size_of::<T>(),
        };
        let (lines, line) = host.layout().lines(order);
        let (host, device, line) = (side(host.placed()), side(device), line * size_of::<T>());
        let (line, lines) = if (host.pitch, device.pitch) == (line, line) { (line * lines, 1) } else { (line, lines) };
        Self { is_upload, host, device, line, lines }
    }

    /// # Safety
    /// Both matrices must stay borrowed as they were until the stream has done the copy.
    pub unsafe fn queue(self, stream: &Stream) -> Result<()> {
        check_not_capturing()?;
        let Self { is_upload, host, device, line, lines } = self;
        if lines > 1 && host.pitch.max(device.pitch) > MOST_PITCH {
            let at = |side: Side, index: usize| Side { address: side.address + index * side.pitch, ..side };
            let one = |index| Self { host: at(host, index), device: at(device, index), lines: 1, ..self };
            // SAFETY: the caller's contract.
            return (0..lines).try_for_each(|index| unsafe { one(index).queue(stream) });
        }
        let (name, kind) = if is_upload { ("upload", SpanKind::Upload) } else { ("download", SpanKind::Download) };
        let (on_host, on_device) = (std::ptr::with_exposed_provenance_mut(host.address), device.address as u64);
        // SAFETY: the caller's contract, and both sides hold these lines.
        let status = stream.enqueue(Label::of_bytes(name, kind, line * lines), |stream| unsafe {
            match (lines, is_upload) {
                (1, true) => sys::cuMemcpyHtoDAsync_v2(on_device, on_host, line, stream),
                (1, false) => sys::cuMemcpyDtoHAsync_v2(on_host, on_device, line, stream),
                _ => sys::cuMemcpy2DAsync_v2(&self.in_two_dimensions(), stream),
            }
        })?;
        check("copying between host and device", status)
    }

    fn in_two_dimensions(self) -> sys::CUDA_MEMCPY2D {
        let side = |Side { address, pitch }, memory_type| sys::CopySide {
            offsets: [0; 2],
            memory_type,
            host: address,
            device: address as u64,
            array: 0,
            pitch,
        };
        let (host, device) = (side(self.host, sys::CU_MEMORYTYPE_HOST), side(self.device, sys::CU_MEMORYTYPE_DEVICE));
        let sides = if self.is_upload { [host, device] } else { [device, host] };
        sys::CUDA_MEMCPY2D { sides, line_bytes: self.line, lines: self.lines }
    }
}

impl Gpu {
    /// A plain copy after all queued work, which is complete when this returns. It needs what [`Memcpy`] does.
    pub(crate) fn upload<T: Element>(&self, source: MatRef<T>, mut target: ViewMut<T>, order: Order) -> Result<()> {
        assert_eq!(target.view().location(), self.location());
        // SAFETY: the wait comes even if queueing fails, so the copy ends before the borrows do.
        unsafe { Memcpy::upload(source, &mut target, order).queue(&self.stream) }.and(self.synchronize())
    }

    /// The reverse of [`Self::upload`].
    pub(crate) fn download<T: Element>(&self, source: View<T>, mut target: MatMut<T>, order: Order) -> Result<()> {
        assert_eq!(source.location(), self.location());
        // SAFETY: as in `upload`.
        unsafe { Memcpy::download(source, &mut target, order).queue(&self.stream) }.and(self.synchronize())
    }
}
