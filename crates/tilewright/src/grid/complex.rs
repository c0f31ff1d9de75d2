//! Stencils on complex grids, from those on their parts.

use num_traits::Zero;

use super::correlate;
use crate::core::complex::Arithmetic;
use crate::core::grid::{Stencil, Sweep, Tap};
use crate::core::primitive::Combination;
use crate::core::{Views, ViewsMut};
use crate::exec::stage::Exec;
use crate::{Boundary, Order, Result, Scalar};

/// What lies beyond the edges of a grid's real parts, for index 0, or its imaginary ones. A constant is real.
pub(super) fn boundary_of(part: usize, boundary: Boundary) -> Boundary {
    if part > 0 && matches!(boundary, Boundary::Constant(_)) { Boundary::Constant(0.0) } else { boundary }
}

/// The stencils that one part of the weights makes for each part of a grid.
fn parts_of<T: Scalar>(stencil: &Stencil<T>, part: fn(T) -> T::Real) -> [Stencil<T::Real>; 2] {
    [0, 1].map(|index| {
        let taps = stencil.taps.iter().map(|tap| Tap { place: tap.place, weight: part(tap.weight) });
        let taps = taps.filter(|tap| !tap.weight.is_zero()).collect();
        Stencil { taps, lens: stencil.lens, boundary: boundary_of(index, stencil.boundary) }
    })
}

/// For grids that live anywhere. Real weights keep the parts apart through all the steps.
#[inline(never)]
pub(super) fn sweep<T: Scalar>(
    exec: &Exec,
    (stencil, steps): (&Stencil<T>, usize),
    input: Views<T>,
    add: Option<Views<T>>,
    output: ViewsMut<T>,
) -> Result<()> {
    let (real, imaginary) =
        (parts_of(stencil, |weight| weight.parts().0), parts_of(stencil, |weight| weight.parts().1));
    let apply =
        |stencils: &[Stencil<T::Real>; 2], steps, input: Views<T>, add: Option<Views<T>>, mut output: ViewsMut<T>| {
            stencils.iter().enumerate().try_for_each(|(index, stencil)| {
                let add = add.map(|add| add.part(index));
                correlate::sweep(exec, (stencil, steps), input.part(index), add, output.view_mut().part(index))
            })
        };
    let (input, add) = (exec.read_in_rows(input, false)?, add.map(|add| exec.read_in_rows(add, false)).transpose()?);
    let (input, add, lens @ [planes, rows, cols]) =
        (input.view(), add.as_ref().map(|add| add.view()), output.view().lens());
    exec.write(output, (false, Order::RowMajor), |output| {
        if imaginary[0].taps.is_empty() {
            return apply(&real, steps, input, add, output);
        }
        let (mut rest, mut spare) = (exec.allocate(planes * rows, cols)?, exec.allocate(planes * rows, cols)?);
        // The real weights have already kept the cells of a fixed boundary.
        let changing = std::array::from_fn(|axis| match stencil.boundary {
            Boundary::Fixed => stencil.free(axis, lens[axis]),
            _ => 0..lens[axis],
        });
        let all = Sweep { stencil, steps, input, add, output, origin: [0; 3] };
        all.in_passes(1, spare.members_mut(planes), &mut |Sweep { input, add, mut output, .. }| {
            apply(&real, 1, input, add, output.view_mut())?;
            if changing.iter().any(|cells: &std::ops::Range<usize>| cells.is_empty()) {
                return Ok(());
            }
            apply(&imaginary, 1, input, None, rest.members_mut(planes))?;
            let (rest, output) = (rest.members(planes).cells(changing.clone()), output.cells(changing.clone()));
            exec.engine().of().combine(Combination::of(T::one().rotated(), rest, T::one(), output))
        })
    })
}
