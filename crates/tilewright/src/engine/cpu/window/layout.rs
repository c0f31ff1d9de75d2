//! How the lanes of a value or of a part are stored: each field's lanes side by side, so that they fill vectors.

use std::array::from_fn;

use super::lanes::{Bundle, LANES};
use super::scans::SPAN;
use crate::{Element, MatRef};

pub(super) trait Laned: Copy + Send + Sync {
    type Lanes: Copy;

    fn in_lanes(each: impl Fn(usize) -> Self) -> Self::Lanes;
    fn in_lane(lanes: &Self::Lanes, lane: usize) -> Self;
}

impl<T: Element> Laned for T {
    type Lanes = [T; LANES];

    #[inline(always)]
    fn in_lanes(each: impl Fn(usize) -> T) -> [T; LANES] {
        let mut lanes = [T::default(); LANES];
        for (lane, value) in lanes.iter_mut().enumerate() {
            *value = each(lane);
        }
        lanes
    }
    #[inline(always)]
    fn in_lane(lanes: &[T; LANES], lane: usize) -> T {
        lanes[lane]
    }
}

impl<T: Element, const FIELDS: usize> Laned for [T; FIELDS] {
    type Lanes = [[T; LANES]; FIELDS];

    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "it transposes")]
    fn in_lanes(each: impl Fn(usize) -> Self) -> Self::Lanes {
        let mut lanes = [[T::default(); LANES]; FIELDS];
        for lane in 0..LANES {
            let fields = each(lane);
            for field in 0..FIELDS {
                lanes[field][lane] = fields[field];
            }
        }
        lanes
    }
    #[inline(always)]
    fn in_lane(lanes: &Self::Lanes, lane: usize) -> Self {
        from_fn(|field| lanes[field][lane])
    }
}

impl<A: Laned, B: Laned> Laned for (A, B) {
    type Lanes = (A::Lanes, B::Lanes);

    #[inline(always)]
    fn in_lanes(each: impl Fn(usize) -> Self) -> Self::Lanes {
        (A::in_lanes(|lane| each(lane).0), B::in_lanes(|lane| each(lane).1))
    }
    #[inline(always)]
    fn in_lane(lanes: &Self::Lanes, lane: usize) -> Self {
        (A::in_lane(&lanes.0, lane), B::in_lane(&lanes.1, lane))
    }
}

/// What a reducer reads at one place along a series: a value, or one from each of a pair.
pub(super) trait Entry<T>: Laned + Default {
    fn value(self, input: usize) -> T;

    /// As [`Bundle::gather`].
    fn gather(bundle: Bundle, inputs: [MatRef<T>; 2], offset: isize, missing: T, rows: &mut [Self::Lanes]);
}

impl<T: Element> Entry<T> for T {
    #[inline(always)]
    fn value(self, _: usize) -> T {
        self
    }

    #[inline(always)]
    fn gather(bundle: Bundle, inputs: [MatRef<T>; 2], offset: isize, missing: T, rows: &mut [[T; LANES]]) {
        bundle.gather(inputs[0], offset, missing, rows);
    }
}

impl<T: Element> Entry<T> for [T; 2] {
    #[inline(always)]
    fn value(self, input: usize) -> T {
        self[input]
    }

    fn gather(bundle: Bundle, inputs: [MatRef<T>; 2], offset: isize, missing: T, rows: &mut [[[T; LANES]; 2]]) {
        let mut room = [[missing; LANES]; SPAN / 4];
        for (index, rows) in rows.chunks_mut(room.len()).enumerate() {
            let (offset, room) = (offset + (index * room.len()).cast_signed(), &mut room[..rows.len()]);
            for (side, input) in inputs.into_iter().enumerate() {
                bundle.gather(input, offset, missing, room);
                rows.iter_mut().zip(&*room).for_each(|(row, values)| row[side] = *values);
            }
        }
    }
}
