//! Window sums on the GPU. `window.cu` explains the method.

use super::compile::{Source, Variant};
use super::{Cuda, Launch};
use crate::backend::{View, ViewMut};
use crate::{DType, Element, Error, MatMut, Order, Result, cuda_source};

static SOURCE: Source = cuda_source!("window.cu");

const THREADS: usize = 256;
/// The widest window that is added up directly.
const TINY: usize = 9;
const PACK_BYTES: usize = 16;
/// The widest window of the short method, and the number of values that the long one sums into one total.
const CHUNK: usize = 1024;

/// `Series` of `window.cu`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Series {
    origin: *const u8,
    len: usize,
    stride: isize,
}

/// `Sums` of `window.cu`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Sums {
    origin: *mut u8,
    len: usize,
    first_overflow: *mut i64,
}

/// The types at one level of the recursion. Above the first, inputs and outputs are totals.
#[derive(Clone, Copy)]
struct Level {
    dtype: DType,
    is_first: bool,
}

impl Level {
    fn is_integer(self) -> bool {
        matches!(self.dtype, DType::I32 | DType::I64)
    }

    fn sum_bytes(self) -> usize {
        if self.is_integer() { size_of::<i128>() } else { self.dtype.size() }
    }

    fn variant(self) -> Variant {
        let sum = if self.is_integer() { "i128" } else { self.dtype.name() };
        let input = if self.is_first { self.dtype.name() } else { sum };
        Variant::new(&SOURCE, self.dtype)
            .name("INPUT", input)
            .name("SUM", sum)
            .number("THREADS", THREADS)
            .number("CHUNK", CHUNK)
            .number("TINY", TINY)
    }
}

pub(super) fn variants() -> Vec<Variant> {
    let dtypes = [DType::F32, DType::F64, DType::I32, DType::I64];
    dtypes.into_iter().flat_map(|dtype| [true, false].map(|is_first| Level { dtype, is_first }.variant())).collect()
}

impl Cuda {
    /// For integers this waits, to learn whether a sum overflowed.
    pub fn window_sum<T: Element>(&self, series: View<T>, width: usize, mut sums: ViewMut<T>) -> Result<()> {
        const NO_OVERFLOW: i64 = -1;
        assert!(sums.rows() + width - 1 == series.rows() && sums.layout().is_dense(Order::RowMajor));
        let level = Level { dtype: T::DTYPE, is_first: true };
        let mut overflow = self.gpu.allocate::<i64>(level.is_integer().into(), 1)?;
        if level.is_integer() {
            self.gpu.fill(overflow.matrix(1, 1, 1), NO_OVERFLOW)?;
        }
        let series = Series { origin: series.as_ptr().cast(), len: series.rows(), stride: series.strides().0 };
        let sums = Sums { origin: sums.as_mut_ptr().cast(), len: sums.rows(), first_overflow: overflow.as_ptr() };
        // SAFETY: both describe borrowed views, whose lengths were checked above.
        unsafe { self.slide(level, series, width, sums) }?;

        let mut window = [NO_OVERFLOW];
        if level.is_integer() {
            self.gpu.download(overflow.matrix(1, 1, 1).view(), MatMut::column(&mut window), Order::RowMajor)?;
        }
        usize::try_from(window[0]).map_or(Ok(()), |window| Err(Error::Overflow { window, dtype: T::DTYPE }))
    }

    /// # Safety
    /// `series` and `sums` must describe device memory of `level`'s types, with one sum for each window.
    unsafe fn slide(&self, level: Level, series: Series, width: usize, sums: Sums) -> Result<()> {
        let kernel = |entry| self.gpu.kernel(level.variant(), entry);
        let has_packs = series.stride == 1 && (series.origin.addr() | sums.origin.addr()).is_multiple_of(PACK_BYTES);
        if width <= TINY && has_packs && level.is_first {
            let launch = Launch::new(sums.len.div_ceil(THREADS * PACK_BYTES / level.dtype.size()), THREADS);
            // SAFETY: the caller's contract, and both are aligned.
            return unsafe { kernel(c"tiny_windows")?.launch(launch, &[&series, &(width as i32), &sums]) };
        }
        if width <= CHUNK {
            let launch = Launch::new(sums.len.div_ceil(2 * CHUNK - width + 1), THREADS);
            // SAFETY: the caller's contract.
            return unsafe { kernel(c"short_windows")?.launch(launch, &[&series, &(width as i32), &sums]) };
        }
        let (whole, head) = ((width - 1) / CHUNK - 1, ((width - 1) % CHUNK) as i32);
        let chunks = series.len.div_ceil(CHUNK);
        let scratch = self.gpu.allocate::<u8>(3 * chunks, level.sum_bytes())?;
        let [totals, heads, runs] =
            [0, 1, 2].map(|part| scratch.as_ptr().wrapping_add(part * chunks * level.sum_bytes()));
        // SAFETY: each of the three arrays has a value for each chunk, and no window reaches past the last chunk.
        unsafe {
            kernel(c"chunk_totals")?.launch(Launch::new(chunks, THREADS), &[&series, &head, &totals, &heads])?;
            if whole > 0 {
                let totals = Series { origin: totals, len: chunks, stride: 1 };
                let runs = Sums { origin: runs, len: chunks - whole + 1, ..sums };
                self.slide(Level { is_first: false, ..level }, totals, whole, runs)?;
            }
            let launch = Launch::new(sums.len.div_ceil(CHUNK), THREADS);
            kernel(c"long_windows")?.launch(launch, &[&series, &width, &whole, &runs, &heads, &sums])
        }
    }
}
