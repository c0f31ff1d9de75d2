//! Writes rows into room that is made ahead of them. A push for each cell would take longer than a short number does.

use crate::error::Problem;
use crate::{leading, memory};

/// Enough to repay a call, and little enough to stay in the nearest cache.
const MOST_SPARE: usize = 1024;

/// All of `values` after the first `filled`. If that is less than `least`, it grows to that, and by up to `spare` more.
#[inline(always)]
pub(super) fn room<T: Copy + Default>(
    values: &mut Vec<T>,
    filled: usize,
    least: usize,
    spare: usize,
) -> Result<&mut [T], Problem> {
    if values.len() < filled + least {
        let len = filled + least + spare.min(MOST_SPARE);
        memory::reserve(values, len - values.len())?;
        values.resize(len, T::default());
    }
    Ok(&mut values[filled..])
}

/// Reads rows until one is turned down or no more fit. Gives their count, and the text after them. Inlined, this loop
/// would run short of registers.
#[inline(never)]
pub(super) fn rows<'t, T>(
    mut text: &'t [u8],
    mut room: &mut [T],
    cols: usize,
    read_row: impl Fn(&'t [u8], &mut [T]) -> Option<&'t [u8]>,
) -> (usize, &'t [u8]) {
    let mut count = 0;
    while let Some(rest) = room.split_off_mut(..cols).and_then(|row| read_row(text, row)) {
        (text, count) = (rest, count + 1);
    }
    (count, text)
}

/// Reads a cell for each of `values`, and gives the text after the last.
#[inline(always)]
pub(super) fn cells<'t, T>(
    mut rest: &'t [u8],
    separator: u8,
    values: &mut [T],
    mut parse: impl FnMut(&'t [u8]) -> Option<(T, &'t [u8])>,
) -> Option<&'t [u8]> {
    for (done, value) in values.iter_mut().enumerate() {
        if done > 0 {
            rest = rest.strip_prefix(&[separator])?;
        }
        (*value, rest) = parse(leading::after_spaces(rest))?;
    }
    Some(rest)
}
