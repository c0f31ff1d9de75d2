//! Tells a failure that left a host output alone from one that did not.

use std::cell::Cell;

use crate::{Error, Result};

thread_local! {
    /// Downloads are always driven by the thread that made the call.
    static DOWNLOADS: Cell<u64> = const { Cell::new(0) };
}

/// Comes before a download, or a pass of the host between downloads, writes to host memory.
pub(crate) fn note() {
    DOWNLOADS.set(DOWNLOADS.get() + 1);
}

/// Runs `work`, whose downloads go to a caller's matrix, and marks its error if one had begun.
pub(crate) fn overwriting<R>(work: impl FnOnce() -> Result<R>) -> Result<R> {
    let before = DOWNLOADS.get();
    work().map_err(|cause| match cause {
        Error::PartlyWritten(_) => cause,
        _ if DOWNLOADS.get() == before => cause,
        _ => Error::PartlyWritten(cause.into()),
    })
}
