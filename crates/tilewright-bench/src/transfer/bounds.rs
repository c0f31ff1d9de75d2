//! The two times that no schedule can beat: the arithmetic alone, and the copies alone.

use anyhow::{Result, ensure};
use tilewright::internal::{Gpu, check, driver};
use tilewright::{Device, DeviceMat, Float, Memory, PinnedMat};

use super::{Operands, pinned_copy};
use crate::method::{Method, repeatable};
use crate::report::{Findings, Role};

impl<T: Float> Operands<T> {
    pub(super) fn upload(&self, device: &Device) -> Result<[DeviceMat<T>; 3]> {
        Ok([device.upload(&self.a)?, device.upload(&self.b)?, device.upload(&self.c)?])
    }

    pub(super) fn resident(&self, device: &Device) -> Result<Method<'_>> {
        let device = device.clone().with_memory(Memory::Auto);
        let [a, b, c] = self.upload(&device)?;
        let run = move |c: &mut DeviceMat<T>| Ok(device.gemm(T::one(), &a, &b, self.beta, c.view_mut())?);
        Ok(Method::new("on the card", Role::Peer, true, repeatable(c, run, |c| self.check(c.download()?.view()))))
    }

    /// Whole pinned operands go up on one stream while a result comes down on another.
    pub(super) fn copies_alone<'a>(
        &'a self,
        gpu: &'static Gpu,
        device: &Device,
        [a, b]: [&'a PinnedMat<T>; 2],
    ) -> Result<Method<'a>> {
        let (c, result, other) = (pinned_copy(device, &self.c)?, device.upload(&self.c)?, gpu.with_new_stream()?);
        let [left, right, sum] = [a, b, &c].map(|matrix| device.zeros::<T>(matrix.shape().0, matrix.shape().1));
        let state = ([left?, right?, sum?], PinnedMat::zeros(device, self.c.rows(), self.c.cols())?);
        let run = move |(there, back): &mut ([DeviceMat<T>; 3], PinnedMat<T>)| {
            let (_current, back) = (gpu.enter()?, back.as_mut_slice());
            let mut uploads = [a, b, &c].into_iter().zip(there).take(if self.beta.is_zero() { 2 } else { 3 });
            // SAFETY: each pair has one shape, and both streams are waited for whatever happens.
            let queued = unsafe {
                let (to, from) = (back.as_mut_ptr().cast(), result.as_ptr() as u64);
                check("download", driver::cuMemcpyDtoHAsync_v2(to, from, size_of_val(back), other.stream())).and_then(
                    |()| {
                        uploads.try_for_each(|(from, to)| {
                            let (to, from) = (to.as_mut_ptr() as u64, from.as_slice());
                            check(
                                "upload",
                                driver::cuMemcpyHtoDAsync_v2(to, from.as_ptr().cast(), size_of_val(from), gpu.stream()),
                            )
                        })
                    },
                )
            };
            Ok(queued.and(gpu.synchronize()).and(other.synchronize())?)
        };
        let same = |(there, back): &([DeviceMat<T>; 3], PinnedMat<T>)| {
            let arrived = there[0].download()? == self.a && there[1].download()? == self.b;
            ensure!(arrived && back.as_slice() == self.c.as_slice(), "a copy differs");
            Ok(Findings::default())
        };
        Ok(Method::new("copies alone", Role::Peer, true, repeatable(state, run, same)))
    }
}
