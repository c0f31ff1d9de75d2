//! Reads and writes matrices and vectors as .npy, .npz, Matrix Market and tables of text. The extension names the format.
//!
//! ```
//! use tilewright_io::{Array, read, write};
//!
//! let folder = tempfile::tempdir()?;
//! let path = folder.path().join("identity.mtx");
//! write(&path, &Array::matrix(tilewright::Mat::from_fn(2, 2, |i, j| f64::from(i == j))?))?;
//! assert_eq!(read(&path)?.into_mat::<f64>()?.as_slice(), [1.0, 0.0, 0.0, 1.0]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod array;
mod error;
#[cfg(feature = "clap")]
#[doc(hidden)]
pub mod flags;
mod format;
mod input;
mod labels;
mod lines;
mod matrix_market;
mod memory;
mod npy;
mod npz;
mod number;
mod options;
mod output;
mod table;

pub use array::{Array, Scalar};
pub use error::{Error, Result};
pub use input::{read, read_from, read_with};
pub use labels::Labels;
pub use options::{Decimal, ReadOptions, Separator};
pub use output::{write, write_csv, write_npz};

/// Shared with the command line. It is not part of the API and changes without notice.
#[doc(hidden)]
pub mod internal {
    pub use crate::input::file_of;
    pub use crate::npz::members_of;
    pub use crate::output::{check_folder, check_output, discard_unfinished, keeps_names, write_atomically};
}
