//! Shapes and strides of any number of axes.

use crate::failure::{Result, bad_value};

/// Strides count elements.
#[derive(Clone, Copy)]
pub struct Axis {
    pub len: usize,
    pub stride: isize,
}

/// An axis that several arrays have, with the stride of each.
#[derive(Clone, Copy)]
pub struct Shared<const N: usize> {
    pub len: usize,
    pub strides: [isize; N],
}

impl<const N: usize> Shared<N> {
    pub const SINGLE: Self = Self { len: 1, strides: [0; N] };

    /// Whether each step along this axis starts where `inner` ends.
    pub fn continues(self, inner: Self) -> bool {
        self.strides
            .iter()
            .zip(inner.strides)
            .all(|(&outer, stride)| stride.checked_mul(inner.len as isize) == Some(outer))
    }

    pub fn of(self, array: usize) -> Axis {
        Axis { len: self.len, stride: self.strides[array] }
    }
}

/// Row-major axes.
pub fn dense(shape: &[usize]) -> Vec<Axis> {
    let mut axes: Vec<_> = shape.iter().map(|&len| Axis { len, stride: 1 }).collect();
    for inner in (1..axes.len()).rev() {
        axes[inner - 1].stride = axes[inner].stride.saturating_mul(axes[inner].len.max(1) as isize);
    }
    axes
}

/// Axes that are row-major if they are taken in `order`.
pub fn dense_in(shape: &[usize], order: &[usize]) -> Vec<Axis> {
    let (stored, mut axes) = (dense(&order.iter().map(|&axis| shape[axis]).collect::<Vec<_>>()), dense(shape));
    order.iter().zip(stored).for_each(|(&axis, stored)| axes[axis] = stored);
    axes
}

/// The number of entries, or `usize::MAX`.
pub fn volume(shape: &[usize]) -> usize {
    shape.iter().fold(1, |volume, &len| volume.saturating_mul(len))
}

/// As Python prints a tuple.
pub fn describe(shape: &[usize]) -> String {
    let lens: Vec<_> = shape.iter().map(usize::to_string).collect();
    format!("({}{})", lens.join(", "), if lens.len() == 1 { "," } else { "" })
}

/// NumPy's rule.
pub fn broadcast(first: &[usize], second: &[usize]) -> Result<Vec<usize>> {
    let from_end = |shape: &[usize], back: usize| shape.len().checked_sub(back).map_or(1, |axis| shape[axis]);
    let common = |back| match (from_end(first, back), from_end(second, back)) {
        (1, len) | (len, 1) => Ok(len),
        (len, other) if len == other => Ok(len),
        _ => bad_value(format!("the batch axes {} and {} do not broadcast", describe(first), describe(second))),
    };
    (1..=first.len().max(second.len())).rev().map(common).collect()
}

/// The fewest axes that walk arrays of one shape in the same order as their own.
pub fn merged<const N: usize>(arrays: [&[Axis]; N]) -> Vec<Shared<N>> {
    let mut merged: Vec<Shared<N>> = Vec::new();
    for (index, axis) in arrays[0].iter().enumerate().filter(|(_, axis)| axis.len != 1) {
        let inner = Shared { len: axis.len, strides: arrays.map(|axes| axes[index].stride) };
        let outer = merged.pop_if(|outer| outer.continues(inner));
        merged.push(Shared { len: inner.len.saturating_mul(outer.map_or(1, |outer| outer.len)), ..inner });
    }
    merged
}

/// One axis that stands for all of these, if there is one.
pub fn as_one(axes: &[Axis]) -> Option<Axis> {
    match merged([axes])[..] {
        [] => Some(Axis { len: 1, stride: 0 }),
        [one] => Some(one.of(0)),
        _ => axes.iter().copied().find(|axis| axis.len == 0),
    }
}

pub fn take_longest<const N: usize>(axes: &mut Vec<Shared<N>>) -> Shared<N> {
    (0..axes.len()).max_by_key(|&index| axes[index].len).map_or(Shared::SINGLE, |index| axes.remove(index))
}

/// Each array's offset at each index, in row-major order.
pub fn offsets<const N: usize>(axes: &[Shared<N>]) -> impl Iterator<Item = [isize; N]> {
    (0..axes.iter().map(|axis| axis.len).product()).map(|mut index: usize| {
        let mut offsets = [0; N];
        for axis in axes.iter().rev() {
            offsets = std::array::from_fn(|array| offsets[array] + (index % axis.len) as isize * axis.strides[array]);
            index /= axis.len;
        }
        offsets
    })
}
