//! Entry-by-entry checks that report their first mismatches.

use std::fmt::{Debug, Write};

use anyhow::{Result, bail};
use rayon::prelude::*;

const MISMATCHES_SHOWN: usize = 5;

/// Checks a rows×cols result. `mismatch(i, j)` gives the value found and the value wanted, if they disagree.
pub(super) fn check_entries<A: Debug, B: Debug>(
    (rows, cols): (usize, usize),
    mismatch: impl Fn(usize, usize) -> Option<(A, B)> + Sync,
) -> Result<()> {
    let count: usize = (0..rows).into_par_iter().map(|i| (0..cols).filter(|&j| mismatch(i, j).is_some()).count()).sum();
    if count == 0 {
        return Ok(());
    }
    let places = (0..rows).flat_map(|i| (0..cols).map(move |j| (i, j)));
    let mut message = format!("{count} mismatches");
    for ((i, j), (found, wanted)) in places.filter_map(|(i, j)| Some(((i, j), mismatch(i, j)?))).take(MISMATCHES_SHOWN)
    {
        write!(message, "; [{i}][{j}] is {found:?}, not {wanted:?}")?;
    }
    bail!(message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mismatches_are_counted_and_the_first_are_shown() {
        let message = check_entries((4, 3), |i, j| (i > 0 && j > 0).then_some((i * j, 0))).unwrap_err().to_string();
        assert!(message.starts_with("6 mismatches; [1][1] is 1, not 0; [1][2] is 2, not 0;"), "{message}");
        assert!(message.ends_with("[3][1] is 3, not 0"), "{message}");
    }
}
