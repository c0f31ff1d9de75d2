//! Parses a long run of plain lines in pieces, on several threads.

use std::collections::BTreeMap;
use std::sync::{Mutex, mpsc};
use std::thread;

use crate::error::Problem;

/// A count of whole lines, and the text after them.
pub(crate) type Taken<'t> = Result<(usize, &'t [u8]), Problem>;

/// The text in hand for each thread. Beyond a few threads, fetching the text and storing the values set the pace.
pub(crate) const SHARE_BYTES: usize = 512 << 10;
pub(crate) const MOST_THREADS: usize = 8;
/// Less does not repay starting a thread.
const LEAST_SHARE_BYTES: usize = 64 << 10;
/// A line that is not plain wastes the pieces after it, so a share is at most this part of the plain text before it.
const STREAK_PER_SHARE: usize = 4;
/// The first pieces are stored while the last are parsed.
const PIECES_PER_SHARE: usize = 8;

pub(crate) struct Pieces<S> {
    threads: usize,
    /// One for each piece.
    stores: Vec<S>,
    /// The bytes since the last line that was not plain.
    streak: usize,
}

impl<S: Default + Send> Pieces<S> {
    pub fn new(threads: usize) -> Self {
        Self { threads, stores: (0..threads * PIECES_PER_SHARE).map(|_| S::default()).collect(), streak: 0 }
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
        let share = (self.streak / STREAK_PER_SHARE).min(text.len() / self.threads);
        if share < LEAST_SHARE_BYTES || self.threads == 1 {
            let (piece, store) = (cut(text, LEAST_SHARE_BYTES * STREAK_PER_SHARE).0, &mut self.stores[0]);
            take(piece, parse(piece, store), store)?;
        } else {
            let mut after = text;
            let pieces = self.stores.iter_mut().map_while(|store| {
                let piece;
                (piece, after) = cut(after, share / PIECES_PER_SHARE);
                (!piece.is_empty()).then_some((piece, store))
            });
            in_order(
                self.threads,
                pieces,
                |(piece, store)| (piece, parse(piece, store), store),
                |(piece, parsed, store)| take(piece, parsed, store),
            )?;
        }
        self.streak = if is_interrupted { 0 } else { self.streak + used };
        Ok((lines, &text[used..]))
    }
}

/// Does the jobs on several threads, and gives their results to `take` in order for as long as it says to go on. The
/// caller's thread does a job only when it has no result to take.
fn in_order<J, R: Send>(
    threads: usize,
    jobs: impl Iterator<Item = J> + Send,
    work: impl Fn(J) -> R + Sync,
    mut take: impl FnMut(R) -> Result<bool, Problem>,
) -> Result<(), Problem> {
    let jobs = Mutex::new(jobs.enumerate());
    let do_next = || {
        let (place, job) = jobs.lock().ok()?.next()?;
        Some((place, work(job)))
    };
    thread::scope(|scope| {
        let (sender, results) = mpsc::channel();
        for sender in std::iter::repeat_n(sender, threads - 1) {
            let help = move || std::iter::from_fn(do_next).all(|result| sender.send(result).is_ok());
            // Without a thread, the others do more.
            thread::Builder::new().spawn_scoped(scope, help).ok();
        }
        let (mut waiting, mut turn) = (BTreeMap::new(), 0);
        while let Some((place, result)) = results.try_recv().ok().or_else(do_next).or_else(|| results.recv().ok()) {
            waiting.insert(place, result);
            while let Some(result) = waiting.remove(&turn) {
                if !take(result)? {
                    return Ok(());
                }
                turn += 1;
            }
        }
        Ok(())
    })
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
