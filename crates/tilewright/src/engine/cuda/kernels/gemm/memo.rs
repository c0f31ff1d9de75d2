//! Remembers plans, since choosing one can take the host longer than a small product takes the card.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{LazyLock, PoisonError, RwLock};

/// Room for the products of several large factorisations, in about 2 MB.
const MOST_ENTRIES: usize = 3000;

/// A pure function, and its recent results.
pub(super) struct Memo<K, V> {
    function: fn(&K) -> V,
    known: LazyLock<RwLock<HashMap<K, V>>>,
}

impl<K: Copy + Eq + Hash, V: Copy> Memo<K, V> {
    pub const fn of(function: fn(&K) -> V) -> Self {
        Self { function, known: LazyLock::new(RwLock::default) }
    }

    pub fn get(&self, key: &K) -> V {
        if let Some(&value) = self.known.read().unwrap_or_else(PoisonError::into_inner).get(key) {
            return value;
        }
        let value = (self.function)(key);
        let mut known = self.known.write().unwrap_or_else(PoisonError::into_inner);
        if known.len() >= MOST_ENTRIES {
            known.clear();
        }
        known.insert(*key, value);
        value
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    #[test]
    fn each_key_is_computed_once() {
        static CALLS: AtomicUsize = AtomicUsize::new(0);
        let squares = Memo::of(|&key: &usize| {
            CALLS.fetch_add(1, Ordering::Relaxed);
            key * key
        });
        assert_eq!([3, 4, 3, 4, 3].map(|key| squares.get(&key)), [9, 16, 9, 16, 9]);
        assert_eq!(CALLS.load(Ordering::Relaxed), 2);
    }

    #[test]
    fn endless_new_keys_take_bounded_room() {
        let squares = Memo::of(|&key: &usize| key * key);
        for key in 0..3 * MOST_ENTRIES {
            assert_eq!(squares.get(&key), key * key);
            assert!(squares.known.read().unwrap().len() <= MOST_ENTRIES);
        }
    }
}
