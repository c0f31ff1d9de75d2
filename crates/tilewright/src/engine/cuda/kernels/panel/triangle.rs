//! Launches triangular solves: with small triangles for any right sides, and with large ones for a few.

use super::{DIVIDE, PIVOT, SCALAR, THREADS};
use crate::core::primitive::{Diagonal, Trsm};
use crate::engine::cuda::kernels::Cuda;
use crate::engine::cuda::runtime::compile::{Source, Variant};
use crate::engine::cuda::runtime::launch::RawBatch;
use crate::engine::cuda::runtime::{Launch, WARP};
use crate::{DType, Result, Scalar, cuda_source};

static SUBSTITUTION: Source = cuda_source!("substitution.cuh");
static TRIANGLE: Source = cuda_source!("triangle.cu", SUBSTITUTION, PIVOT, DIVIDE, SCALAR);
static WAVEFRONT: Source = cuda_source!("wavefront.cu", SUBSTITUTION, PIVOT, DIVIDE, SCALAR);

/// Lanes that share a right side in `triangle.cu`.
const TEAM: usize = 8;
/// The orders that it is compiled for.
const TRIANGLES: [usize; 3] = [16, 64, 128];
/// Right sides for each team: one, to be done sooner, or two, to do the most.
const SIDES: [usize; 2] = [1, 2];

/// The rows that a block of `wavefront.cu` takes. A whole warp solves for each right side, which is quickest.
const LEVEL: usize = 2 * WARP;
/// Its right sides.
const STRIP: usize = 4;
/// Beyond so many right sides, products are quicker.
const MOST_WAVEFRONT_SIDES: usize = 128;
/// Each strip reads the whole triangle, so several are held to this many blocks for each multiprocessor.
const MOST_WAVEFRONT_BLOCKS: usize = 8;

/// A complex right side has enough arithmetic by itself.
fn most_sides(dtype: DType) -> usize {
    SIDES[usize::from(!dtype.is_complex())]
}

fn with_substitution(source: &'static Source, dtype: DType, order: usize, team: usize, sides: usize) -> Variant {
    Variant::new(source, dtype).number("TEAM", team).number("BANDS", order / (2 * team)).number("SIDES", sides)
}

fn triangle_variant(dtype: DType, order: usize, sides: usize) -> Variant {
    with_substitution(&TRIANGLE, dtype, order, TEAM, sides).number("MOST_THREADS", THREADS)
}

fn wavefront_variant(dtype: DType) -> Variant {
    let variant = with_substitution(&WAVEFRONT, dtype, LEVEL, WARP, 1).number("THREADS", THREADS);
    variant.number("STRIP", STRIP).number("SHARED_BYTES", wavefront_bytes(dtype))
}

pub(super) fn variants(dtype: DType) -> impl Iterator<Item = Variant> {
    let of_order = move |order| SIDES.map(|sides| triangle_variant(dtype, order, sides.min(most_sides(dtype))));
    TRIANGLES.into_iter().flat_map(of_order).chain([wavefront_variant(dtype)])
}

/// The size of `Triangle`'s values.
fn triangle_bytes(order: usize, dtype: DType) -> usize {
    order * ((order + 2 * TEAM) / 2 + 2) * dtype.size()
}

/// A bound on the size of `Shared`, which the kernel checks.
fn wavefront_bytes(dtype: DType) -> usize {
    2 * LEVEL * LEVEL * dtype.size()
}

/// The words that `wavefront.cu` posts an unknown in.
fn letter_words(dtype: DType) -> usize {
    dtype.size() / dtype.real().size()
}

/// `System` of `substitution.cuh`.
#[derive(Clone, Copy)]
#[repr(C)]
struct RawSystem {
    lowers: RawBatch,
    sides: RawBatch,
    diagonal: Diagonal,
    is_conjugated: bool,
}

impl Cuda {
    fn fitting_triangle(&self, dtype: DType) -> usize {
        let fits = |&order: &usize| triangle_bytes(order, dtype) <= self.gpu.properties().shared_bytes;
        TRIANGLES.into_iter().rfind(fits).unwrap_or(TRIANGLES[0])
    }

    /// The largest order that one launch takes, for `len` systems of order `n` with so many right sides.
    pub fn largest_order(&self, dtype: DType, (len, n): (usize, usize), sides: usize) -> usize {
        let properties = self.gpu.properties();
        // A batch that fills the card hides the waits between launches, and would waste much of a third level.
        let is_wasteful = len > properties.multiprocessors && n < 3 * LEVEL;
        if is_wasteful || sides > MOST_WAVEFRONT_SIDES || wavefront_bytes(dtype) > properties.shared_bytes {
            return self.fitting_triangle(dtype);
        }
        let by_blocks = match sides.div_ceil(STRIP) {
            1 => usize::MAX,
            strips => MOST_WAVEFRONT_BLOCKS * properties.multiprocessors / (len * strips),
        };
        // One more level's room holds the count of tickets.
        let level_bytes = len * sides * LEVEL * letter_words(dtype) * size_of::<u64>();
        let by_memory = (self.workspace_limit / level_bytes).saturating_sub(1);
        self.fitting_triangle(dtype).max(LEVEL * by_blocks.min(by_memory))
    }

    fn raw_system<T: Scalar>(&self, system: &mut Trsm<T>) -> RawSystem {
        let Trsm { a: lower, diagonal, mut b, .. } = system.as_lower();
        assert_eq!((lower.shape(), lower.len()), ((b.shape().0, b.shape().0), b.len()));
        let (lowers, sides) = (self.gpu.inputs(lower.stored()), self.gpu.outputs(&mut b));
        RawSystem { lowers, sides, diagonal, is_conjugated: lower.is_conjugated() }
    }

    pub fn solve_triangles<T: Scalar>(&self, systems: &mut [Trsm<T>]) -> Result<()> {
        let (gpu, rows, len, count) = (self.gpu, systems[0].b.shape().0, systems[0].b.len(), systems.len());
        if rows > self.fitting_triangle(T::DTYPE) {
            return systems.iter_mut().filter(|it| !it.b.has_no_entries()).try_for_each(|it| self.solve_in_waves(it));
        }
        assert!(count <= 2 && systems.iter().all(|system| (system.b.shape().0, system.b.len()) == (rows, len)));
        let cols = systems[0].b.shape().1.max(systems[count - 1].b.shape().1);
        let raw = [0, count - 1].map(|index| self.raw_system(&mut systems[index]));
        let order = TRIANGLES.into_iter().find(|&compiled| compiled >= rows).expect("the order was checked");
        // The right sides are spread over the whole card before any block takes more.
        let each = (cols * len * count).div_ceil(gpu.properties().multiprocessors).min(cols);
        let sides = SIDES[usize::from(each > THREADS / 2 / TEAM)].min(most_sides(T::DTYPE));
        let teams = each.div_ceil(sides).next_multiple_of(WARP / TEAM).min(THREADS / TEAM);
        let (strips, threads) =
            (cols.div_ceil(teams * sides), if order > TRIANGLES[0] { THREADS } else { teams * TEAM });
        let launch = Launch::shaped([strips * len, count, 1], [threads, 1, 1])
            .shared_bytes(triangle_bytes(order, T::DTYPE))
            .overlapping();
        let kernel = gpu.kernel(triangle_variant(T::DTYPE, order, sides), c"solve_lower")?;
        // SAFETY: the kernel stays inside the shapes, which agree.
        unsafe { kernel.launch(launch, &[&raw, &(strips as u32), &(teams as u32)]) }
    }

    fn solve_in_waves<T: Scalar>(&self, system: &mut Trsm<T>) -> Result<()> {
        let (gpu, (rows, sides), len) = (self.gpu, system.b.shape(), system.b.len());
        let (strips, words) = (sides.div_ceil(STRIP), len * sides * rows * letter_words(T::DTYPE));
        let mut post = gpu.allocate::<f64>(words + 1, 1)?;
        gpu.fill(post.matrix(1, words + 1, words + 1), 0.0)?;
        let (letters, tickets) = (post.as_ptr(), post.as_ptr().wrapping_add(words));
        let launch = Launch::new(rows.div_ceil(LEVEL) * len * strips, THREADS).shared_bytes(wavefront_bytes(T::DTYPE));
        let (kernel, system) = (gpu.kernel(wavefront_variant(T::DTYPE), c"solve_in_waves")?, self.raw_system(system));
        // SAFETY: the kernel stays inside the shapes, which agree, and each unknown has its letter.
        unsafe {
            kernel.launch(
                launch.overlapping(),
                &[&system, &(len as u32), &(strips as u32), &tickets, &letters, &gpu.alarm()],
            )
        }
    }
}
