//! Sums, means and stencils of complex series, from those of their parts.

use num_traits::Zero;

use crate::core::complex::Arithmetic;
use crate::core::primitive::{Combination, Operation, Slide, Windows};
use crate::core::{View, ViewMut};
use crate::exec::stage::Exec;
use crate::{BatchMut, BatchRef, DeviceMat, Error, Order, Resident, Result, Scalar};

/// For series and results that live anywhere.
#[inline(never)]
pub(super) fn slide<T: Scalar>(
    exec: &Exec,
    (operation, slide): (Operation, Slide),
    input: View<T>,
    output: ViewMut<T>,
) -> Result<()> {
    let (staged, mut copy, order) = (exec.read(BatchRef::single(input))?, None, output.layout().nearest_order());
    // A value is a gap if either part is NaN, so both must be before the parts go their own ways.
    if slide.least.is_some() || staged.view().is_conjugated() {
        let copy: &mut DeviceMat<T> = copy.insert(exec.allocate_at(exec.location(), input.shape(), order)?);
        let pass = Combination::of(T::one(), staged.view(), T::zero(), copy.members_mut(1));
        exec.engine().of().combine(Combination { spreads_nan: slide.least.is_some(), ..pass })?;
    }
    let input = copy.as_ref().map_or(staged.view().at(0), DeviceMat::view);
    exec.write(BatchMut::single(output), (false, order), |mut output| {
        let Operation::Correlate { weights, is_mean } = operation else {
            return of_parts(exec, (operation, slide), input, output.into_first());
        };
        let weights = exec.mover.on_host(weights.typed::<T, Resident>())?;
        let with_part = |index: usize, output: ViewMut<T>| {
            let part: DeviceMat<_> =
                exec.mover.copy_of(weights.view().part(index), exec.location(), Order::RowMajor)?;
            of_parts(exec, (Operation::Correlate { weights: part.view().erased(), is_mean }, slide), input, output)
        };
        if weights.as_slice().iter().all(|weight| weight.parts().1.is_zero()) {
            return with_part(0, output.into_first());
        }
        if is_mean {
            return Err(Error::InvalidArgument("the weights of a mean must be real".into()));
        }
        let mut rest: DeviceMat<T> = exec.allocate_at(exec.location(), output.shape(), order)?;
        with_part(0, output.at_mut(0)).and_then(|()| with_part(1, rest.view_mut()))?;
        exec.engine().of().combine(Combination::of(T::one().rotated(), rest.members(1), T::one(), output))
    })
}

fn of_parts<T: Scalar>(
    exec: &Exec,
    (operation, slide): (Operation, Slide),
    input: View<T>,
    mut output: ViewMut<T>,
) -> Result<()> {
    let run = |input: View<T::Real>, output: ViewMut<T::Real>| {
        exec.engine().windows(Windows {
            operation,
            slide,
            input: input.erased(),
            second: None,
            output: output.erased(),
        })
    };
    if input.has_adjacent_cols() && output.view().has_adjacent_cols() {
        return run(input.interleaved(), output.interleaved());
    }
    (0..T::PARTS).try_for_each(|index| run(input.part(index), output.view_mut().part(index)))
}
