//! Launches the kernel that factors a panel by Householder reflections.

use super::plan::MOST_BLOCKS;
use super::{DIVIDE, HOPPER, MEET, SCALAR};
use crate::core::primitive::{BlockReflector, IDENTITY_EXPONENT, QrPanel};
use crate::engine::cuda::kernels::Cuda;
use crate::engine::cuda::runtime::compile::{Source, Variant};
use crate::engine::cuda::runtime::{Launch, WARP};
use crate::{DType, Result, Scalar, cuda_source};

static REFLECTION: Source = cuda_source!("reflection.cuh");
static TEAM: Source = cuda_source!("team.cuh");
static SOURCE: Source = cuda_source!("householder.cu", REFLECTION, DIVIDE, SCALAR, TEAM, MEET, HOPPER);
static SMALL: Source = cuda_source!("small_qr.cu", REFLECTION, DIVIDE, SCALAR);

/// The orders that `small_qr.cu` is compiled for.
const SMALL_ORDERS: [usize; 2] = [8, 16];
const SMALL_THREADS: usize = 128;

/// The most threads in a block, and so the most rows, since a warp holds a square.
pub(super) fn block_rows(dtype: DType) -> usize {
    if dtype.is_complex() { 256 } else { 512 }
}

/// The inboxes for complex128 would not fit a block's static shared memory.
pub(super) fn suits_clusters(dtype: DType) -> bool {
    dtype != DType::Complex128
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Schedule {
    OneBlock,
    Cluster,
    Cooperative,
    /// Cooperative, for a panel that is taller than the card's registers.
    Streamed,
}

/// `Team` of `team.cuh`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Team<T> {
    blocks: u32,
    inboxes: *mut T,
    arrivals: *mut T,
    alarm: *mut u32,
}

fn variant(dtype: DType, schedule: Schedule) -> Variant {
    Variant::new(&SOURCE, dtype)
        .number("ROWS", WARP / 4)
        .number("MOST_THREADS", block_rows(dtype))
        .number("MOST_BLOCKS", MOST_BLOCKS)
        .number("IDENTITY_EXPONENT", IDENTITY_EXPONENT)
        .number("CLUSTERED", schedule == Schedule::Cluster)
        .number("COOPERATIVE", matches!(schedule, Schedule::Cooperative | Schedule::Streamed))
        .number("STREAMED", schedule == Schedule::Streamed)
}

fn small_variant(dtype: DType, order: usize) -> Variant {
    Variant::new(&SMALL, dtype).number("THREADS", SMALL_THREADS).number("ORDER", order)
}

pub(super) fn variants(has_clusters: bool, dtype: DType) -> impl Iterator<Item = Variant> {
    let schedules = [Schedule::OneBlock, Schedule::Cooperative, Schedule::Streamed].into_iter();
    let schedules = schedules.chain((has_clusters && suits_clusters(dtype)).then_some(Schedule::Cluster));
    schedules.map(move |it| variant(dtype, it)).chain(SMALL_ORDERS.map(|order| small_variant(dtype, order)))
}

impl Cuda {
    /// How each of `len` panels with these rows is shared, and by how many blocks.
    fn schedule(&self, dtype: DType, rows: usize, len: usize) -> Result<(Schedule, usize)> {
        let (needed, multiprocessors) = (rows.div_ceil(block_rows(dtype)), self.gpu.properties().multiprocessors);
        if needed == 1 {
            return Ok((Schedule::OneBlock, 1));
        }
        Ok(match (needed.next_power_of_two(), self.largest_cluster(dtype)?) {
            // More blocks are done sooner, if the card has room for them.
            (blocks, largest) if blocks <= largest && suits_clusters(dtype) => {
                let has_room = |&more: &usize| more <= largest && more * len <= multiprocessors;
                (Schedule::Cluster, [4 * blocks, 2 * blocks].into_iter().find(has_room).unwrap_or(blocks))
            }
            _ if needed <= multiprocessors => (Schedule::Cooperative, needed),
            _ => (Schedule::Streamed, multiprocessors),
        })
    }

    pub fn factor_householder<T: Scalar>(&self, panel: QrPanel<T>) -> Result<()> {
        let QrPanel { source, mut factors, mut taus, mut block } = panel;
        let (gpu, (rows, cols), len) = (self.gpu, factors.shape(), factors.len());
        assert!(cols <= rows.min(WARP) && (taus.len(), taus.shape()) == (len, (cols, 1)));
        assert!(source.is_none_or(|source| (source.len(), source.shape()) == (len, (rows, cols))));
        if let Some(order) = SMALL_ORDERS.into_iter().find(|&order| rows <= order && block.is_none()) {
            let (to, kernel) = (gpu.outputs(&mut factors), gpu.kernel(small_variant(T::DTYPE, order), c"factor")?);
            let from = source.map_or(to, |source| gpu.inputs(source));
            let launch = Launch::new(len.div_ceil(SMALL_THREADS / order), SMALL_THREADS).overlapping();
            // SAFETY: the shapes agree, and the kernel stays inside them.
            return unsafe { kernel.launch(launch, &[&from, &to, &gpu.outputs(&mut taus), &len]) };
        }
        let (schedule, blocks) = self.schedule(T::DTYPE, rows, len)?;
        let kernel = gpu.kernel(variant(T::DTYPE, schedule), c"factor")?;
        let threads = rows.div_ceil(blocks).next_multiple_of(WARP).min(block_rows(T::DTYPE));
        let mut launch = |members: std::ops::Range<usize>, launch: Launch, inboxes: *mut T| {
            let to = gpu.outputs(&mut factors.view_mut().sub(members.clone()));
            let from = source.map_or(to, |source| gpu.inputs(source.sub(members.clone())));
            let [vectors, gram] =
                block.as_mut().map_or([to.without_origin(); 2], |BlockReflector { vectors, gram }| {
                    assert_eq!((vectors.shape(), gram.shape()), ((rows, cols), (cols, cols)));
                    [
                        gpu.outputs(&mut vectors.view_mut().sub(members.clone())),
                        gpu.outputs(&mut gram.view_mut().sub(members.clone())),
                    ]
                });
            let arrivals = inboxes.wrapping_add(2 * (blocks + 1) * WARP);
            let team = Team { blocks: blocks as u32, inboxes, arrivals, alarm: gpu.alarm() };
            let taus = gpu.outputs(&mut taus.view_mut().sub(members));
            // SAFETY: the shapes agree, and the blocks cover the rows or, in a cooperative launch, pass over them.
            unsafe { kernel.launch(launch, &[&from, &to, &taus, &vectors, &gram, &team]) }
        };
        if matches!(schedule, Schedule::OneBlock | Schedule::Cluster) {
            return launch(
                0..len,
                Launch::new(len * blocks, threads).in_clusters(blocks).overlapping(),
                std::ptr::null_mut(),
            );
        }
        // One more line at the end holds the count of arrivals.
        let mut inboxes = gpu.allocate::<T>(2 * (blocks + 1) + 1, WARP)?;
        (0..len).try_for_each(|index| {
            inboxes.clear(inboxes.len())?;
            launch(index..index + 1, Launch::new(blocks, threads).cooperative(), inboxes.as_ptr())
        })
    }
}
