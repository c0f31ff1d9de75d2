//! The peer of everything that memory limits: a plain copy.

use std::rc::Rc;

use anyhow::{Result, ensure};
use rayon::prelude::*;
use tilewright::internal::{Gpu, check, driver};
use tilewright::{Device, DeviceMat, Element};
use tilewright_conformance::data::Random;

use crate::host;
use crate::method::{Method, repeatable};
use crate::report::{Findings, Role};

const WORD: usize = size_of::<i64>();
/// The words that a CPU thread copies at a time, and that are compared at each end of a copy.
const PIECE: usize = 1 << 16;

/// Random bytes on a device, to copy from.
pub(crate) struct Copier {
    gpu: Option<&'static Gpu>,
    device: Device,
    source: Rc<DeviceMat<i64>>,
}

impl Copier {
    pub fn new(gpu: Option<&'static Gpu>, device: &Device, most_bytes: usize) -> Result<Self> {
        let source = device.upload(Random::new(4).matrix(most_bytes.div_ceil(WORD), 1, |rng| rng.i64(..))?)?;
        Ok(Self { gpu, device: device.clone(), source: Rc::new(source) })
    }

    /// So many copies of `bytes`: by the driver on a GPU, and by all threads into a new allocation on the CPU.
    pub fn method(&self, bytes: usize, times: usize) -> Result<Method<'static>> {
        let (len, device, source, original) =
            (bytes.div_ceil(WORD), self.device.clone(), self.source.clone(), self.source.clone());
        let same = move |copy: &DeviceMat<i64>| {
            for rows in [0..len.min(PIECE), len.saturating_sub(PIECE)..len] {
                let [copy, original] =
                    [copy, &original].map(|column| column.view().block(rows.clone(), 0..1)?.download());
                ensure!(copy? == original?, "the copy differs");
            }
            Ok(Findings::default())
        };
        let target = device.zeros(len, 1)?;
        let Some(gpu) = self.gpu else {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(device.system_info()?.threads).build()?;
            let run = move |copy: &mut DeviceMat<i64>| {
                *copy = device.zeros(len, 1)?;
                for _ in 0..times {
                    let parts = host::values_mut(copy)?
                        .par_chunks_mut(PIECE)
                        .zip(host::values(&source)?[..len].par_chunks(PIECE));
                    pool.install(|| parts.for_each(|(to, from)| to.copy_from_slice(from)));
                }
                Ok(())
            };
            return Ok(Method::new("copy", Role::Peer, false, repeatable(target, run, same)));
        };
        let run = move |copy: &mut DeviceMat<i64>| (0..times).try_for_each(|_| device_copy(gpu, &source, copy));
        Ok(Method::new("device copy", Role::Peer, true, repeatable(target, run, same)))
    }
}

/// The driver's copy from the start of one column on `gpu` to the whole of another.
pub(crate) fn device_copy<T: Element>(gpu: &Gpu, source: &DeviceMat<T>, target: &mut DeviceMat<T>) -> Result<()> {
    ensure!(source.rows() >= target.rows() && (source.cols(), target.cols()) == (1, 1), "the shapes do not agree");
    let (to, from, _current) = (target.as_mut_ptr() as u64, source.as_ptr() as u64, gpu.enter()?);
    // SAFETY: both matrices hold this many bytes.
    let status = unsafe { driver::cuMemcpyDtoDAsync_v2(to, from, target.rows() * size_of::<T>(), gpu.stream()) };
    Ok(check("cuMemcpyDtoD", status)?)
}
