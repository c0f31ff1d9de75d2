//! Launches the exponentially weighted mean.

use super::Job;
use super::plan::Tiling;
use super::variant::{
    self, CARRYING_THREADS, DECAY_RESIDENT, DECAY_THREADS, MOST_DECAY_CHUNK, MOST_TWOFOLD_FACTOR, STRETCH_BYTES,
};
use crate::core::primitive::Slide;
use crate::core::{View, ViewMut};
use crate::engine::cuda::kernels::Cuda;
use crate::engine::cuda::runtime::{DeviceBuffer, Launch, WARP};
use crate::{DType, Float, Result};

/// `Decay` of `decay.cu`. Each field has the bits of an f64, or of a `Twofold`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Decay {
    factor: u64,
    weight: u64,
    reach: u64,
    shares: [u64; MOST_DECAY_CHUNK],
}

impl Decay {
    fn new(factor: f64, chunk: usize, is_twofold: bool) -> Self {
        let twofold = |value: f64| [value as f32, (value - f64::from(value as f32)) as f32];
        let bits = |value: f64| if is_twofold { bytemuck::cast(twofold(value)) } else { value.to_bits() };
        let weights = std::array::from_fn(|i| if i < chunk { factor.powf((chunk - 1 - i) as f64) } else { 0.0 });
        let weight: f64 = weights.iter().sum();
        let shares = weights.map(|each| bits(each / weight));
        Self { factor: bits(factor), shares, weight: bits(weight), reach: bits(factor.powf(chunk as f64)) }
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
        let sizes = (STRETCH_BYTES, [(variant::decay_chunk(T::DTYPE), DECAY_THREADS); 2]);
        let job = self.job((slide, 1), sizes, (input, None), &mut output);
        let queue = |job, is_twofold| self.queue_decay(job, factor, T::DTYPE, is_twofold);
        let tries_twofold = T::DTYPE == DType::F32 && !self.has_fast_f64() && factor <= MOST_TWOFOLD_FACTOR;
        if tries_twofold { self.try_twofold(job, queue) } else { queue(job, false) }
    }

    fn queue_decay(&self, job: Job, factor: f64, dtype: DType, is_twofold: bool) -> Result<()> {
        let (gpu, Tiling { is_contiguous, across, room_bytes, totals_bytes, chunk, .. }) = (self.gpu, job.tiling);
        // Few segments leave little to redo, so there are only as many as fill the card once.
        let (tiles, room) =
            (job.results.div_ceil(job.tiling.span()), DECAY_RESIDENT * gpu.properties().multiprocessors);
        let tiles_each = tiles.div_ceil((room / job.series.div_ceil(across)).clamp(1, CARRYING_THREADS));
        let (segments, variant) = (tiles.div_ceil(tiles_each), variant::decay(dtype, is_twofold, is_contiguous));
        let scratch = (segments > 1).then(|| gpu.allocate::<u8>(segments * job.series, STRETCH_BYTES)).transpose()?;
        let carries = scratch.as_ref().map_or(std::ptr::null_mut(), DeviceBuffer::as_ptr);
        let decay = Decay::new(factor, chunk, is_twofold);
        let pass = |is_second: bool| {
            let launch = job.launch_along(segments).shared_bytes(room_bytes + totals_bytes);
            let [segments, each, room, is_second] =
                [segments, tiles_each, room_bytes, is_second.into()].map(|number| number as u32);
            let kernel = gpu.kernel(variant.clone(), c"decay_segments")?;
            // SAFETY: the plan's shared memory holds a tile and its totals. Each of several segments has a carry.
            unsafe { kernel.launch(launch, &[&job.raw, &decay, &carries, &segments, &each, &room, &is_second]) }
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
