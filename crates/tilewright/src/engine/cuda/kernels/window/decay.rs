//! Launches the exponentially weighted mean.

use super::plan::Tiling;
use super::variant::{self, CARRYING_THREADS, DECAY_RESIDENT, DECAY_THREADS, MOST_DECAY_CHUNK, STRETCH_BYTES};
use crate::core::primitive::Slide;
use crate::core::{View, ViewMut};
use crate::engine::cuda::kernels::Cuda;
use crate::engine::cuda::runtime::{DeviceBuffer, Launch, WARP};
use crate::{Float, Result};

/// `Decay` of `decay.cu`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Decay {
    factor: f64,
    weight: f64,
    reach: f64,
    shares: [f64; MOST_DECAY_CHUNK],
}

impl Decay {
    fn new(factor: f64, chunk: usize) -> Self {
        let weights = std::array::from_fn(|i| if i < chunk { factor.powf((chunk - 1 - i) as f64) } else { 0.0 });
        let weight: f64 = weights.iter().sum();
        Self { factor, shares: weights.map(|each| each / weight), weight, reach: factor.powf(chunk as f64) }
    }
}

impl Cuda {
    pub(super) fn decay<T: Float>(
        &self,
        factor: f64,
        slide: Slide,
        input: View<T>,
        mut output: ViewMut<T>,
    ) -> Result<()> {
        let (gpu, job) = (
            self.gpu,
            self.job(
                (slide, 1),
                (STRETCH_BYTES, [(variant::decay_chunk(T::DTYPE), DECAY_THREADS); 2]),
                (input, None),
                &mut output,
            ),
        );
        let Tiling { is_contiguous, across, room_bytes, totals_bytes, .. } = job.tiling;
        // Few segments leave little to redo, so there are only as many as fill the card once.
        let (tiles, room) =
            (job.results.div_ceil(job.tiling.span()), DECAY_RESIDENT * gpu.properties().multiprocessors);
        let tiles_each = tiles.div_ceil((room / job.series.div_ceil(across)).clamp(1, CARRYING_THREADS));
        let (segments, variant) = (tiles.div_ceil(tiles_each), variant::decay(T::DTYPE, is_contiguous));
        let scratch = (segments > 1).then(|| gpu.allocate::<u8>(segments * job.series, STRETCH_BYTES)).transpose()?;
        let carries = scratch.as_ref().map_or(std::ptr::null_mut(), DeviceBuffer::as_ptr);
        let pass = |is_second: bool| {
            let launch = job.launch_along(segments).shared_bytes(room_bytes + totals_bytes);
            let [segments, tiles_each, room_bytes, is_second] =
                [segments, tiles_each, room_bytes, is_second.into()].map(|each| each as u32);
            let kernel = gpu.kernel(variant.clone(), c"decay_segments")?;
            // SAFETY: the plan's shared memory holds a tile and its totals. Each of several segments has a carry.
            unsafe {
                kernel.launch(
                    launch,
                    &[
                        &job.raw,
                        &Decay::new(factor, job.tiling.chunk),
                        &carries,
                        &segments,
                        &tiles_each,
                        &room_bytes,
                        &is_second,
                    ],
                )
            }
        };
        pass(false)?;
        if segments == 1 {
            return Ok(());
        }
        let launch = Launch::new(job.series, segments.next_multiple_of(WARP)).overlapping();
        // SAFETY: each series has so many carries.
        unsafe { gpu.kernel(variant.clone(), c"find_carries")?.launch(launch, &[&carries, &(segments as u32)]) }?;
        pass(true)
    }
}
