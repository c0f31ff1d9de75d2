//! What the methods that scale and split their factors have in common.

use crate::Scalar;
use crate::core::Views;

/// Beside other work, a block takes at most this many tasks, and few enough to make this many waves of blocks.
const MOST_SHARED_TASKS: usize = 8;
const SHARED_WAVES: usize = 12;

/// The blocks for so many tasks while other work holds some of a `wave`. Blocks that stayed to the end would take twice
/// as long if even one had to wait for a multiprocessor.
pub(super) fn shared_blocks(tasks: usize, wave: usize) -> usize {
    tasks.div_ceil((tasks / (SHARED_WAVES * wave)).clamp(1, MOST_SHARED_TASKS))
}

/// For each factor, the one that holds its prepared lines. That is itself, unless the other's lines start with all of
/// its own, as in a symmetric product.
pub(super) fn owners<T: Scalar>([a, b]: [Views<T>; 2]) -> [usize; 2] {
    let place = |factor: Views<T>| (factor.at(0).as_ptr(), factor.at(0).strides(), factor.stride());
    if place(a) == place(b) { [usize::from(a.shape().0 < b.shape().0); 2] } else { [0, 1] }
}

/// Deals out a workspace of 32-bit words, in parts that start on cache lines.
pub(super) struct Layout(usize);

impl Layout {
    pub fn after(words: usize) -> Self {
        Self(words)
    }

    /// The start of `count` items of so many words.
    pub fn take(&mut self, count: usize, words: usize) -> usize {
        let start = self.0.saturating_add(31) / 32 * 32;
        self.0 = start.saturating_add(count.saturating_mul(words));
        start
    }

    pub fn len(&self) -> usize {
        self.0
    }
}
