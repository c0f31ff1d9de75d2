//! Parses a long run of plain lines in pieces, on several threads.

use std::thread;

use crate::error::Problem;

/// A count of whole lines, and the text after them.
pub(crate) type Taken<'t> = Result<(usize, &'t [u8]), Problem>;

/// What a thread parses at a time, at most. Beyond a few threads, fetching the text and storing the values set the pace.
pub(crate) const PIECE_BYTES: usize = 512 << 10;
pub(crate) const MOST_THREADS: usize = 8;
/// Less does not repay starting a thread.
const LEAST_PIECE_BYTES: usize = 64 << 10;
/// A line that is not plain wastes the pieces after it, so a piece is at most this part of the plain text before it.
const STREAK_PER_PIECE: usize = 4;

pub(crate) struct Pieces<S> {
    /// Where each thread puts what it parses.
    stores: Vec<S>,
    /// The bytes since the last line that was not plain.
    streak: usize,
}

impl<S: Default + Send> Pieces<S> {
    pub fn new(threads: usize) -> Self {
        Self { stores: (0..threads).map(|_| S::default()).collect(), streak: 0 }
    }

    /// Takes some of the whole, plain lines at the start of `text`. `parse` replaces what a store holds with those at
    /// the start of a piece, and `keep` is given the stores in the order of the text.
    pub fn read<'t>(
        &mut self,
        text: &'t [u8],
        parse: impl Fn(&'t [u8], &mut S) -> Taken<'t> + Sync,
        mut keep: impl FnMut(&S) -> Result<(), Problem>,
    ) -> Taken<'t> {
        // The stores share cache lines, so each is filled on its thread's stack.
        let parse = |piece, store: &mut S| {
            let mut own = std::mem::take(store);
            let parsed = parse(piece, &mut own);
            *store = own;
            parsed
        };
        let (mut lines, mut used, mut is_interrupted) = (0, 0, false);
        let mut take = |piece: &[u8], parsed: Taken, store: &S| {
            let (count, rest) = parsed?;
            keep(store)?;
            (lines, used) = (lines + count, used + piece.len() - rest.len());
            is_interrupted = memchr::memchr2(b'\n', b'\r', rest.trim_ascii_start()).is_some();
            Ok::<_, Problem>(rest.is_empty())
        };
        let len = (self.streak / STREAK_PER_PIECE).min(text.len() / self.stores.len());
        let (own, others) = self.stores.split_first_mut().expect("at least one thread");
        if len < LEAST_PIECE_BYTES || others.is_empty() {
            let piece = cut(text, LEAST_PIECE_BYTES * STREAK_PER_PIECE).0;
            take(piece, parse(piece, own), own)?;
        } else {
            thread::scope(|scope| {
                let (first, mut after) = cut(text, len);
                let helpers = others.iter_mut().map_while(|store| {
                    let piece;
                    (piece, after) = cut(after, len);
                    let work = move || (piece, parse(piece, store), store);
                    // Without a thread, the text from here on is left for the next call.
                    (!piece.is_empty()).then(|| thread::Builder::new().spawn_scoped(scope, work).ok())?
                });
                let helpers: Vec<_> = helpers.collect();
                let mut is_whole = take(first, parse(first, own), own)?;
                for helper in helpers {
                    let (piece, parsed, store) = helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
                    is_whole = is_whole && take(piece, parsed, store)?;
                }
                Ok::<_, Problem>(())
            })?;
        }
        self.streak = if is_interrupted { 0 } else { self.streak + used };
        Ok((lines, &text[used..]))
    }
}

/// Splits after the line that reaches past `len` bytes. A blank line or a lone carriage return counts only with text
/// after it, so a piece cannot end with one.
fn cut(text: &[u8], len: usize) -> (&[u8], &[u8]) {
    let tail = text.get(len..).unwrap_or_default().trim_ascii_start();
    match memchr::memchr2(b'\n', b'\r', tail).map(|end| &tail[end..]) {
        Some([b'\n', rest @ ..] | [b'\r', b'\n', rest @ ..]) => text.split_at(text.len() - rest.len()),
        _ => (text, &[]),
    }
}
