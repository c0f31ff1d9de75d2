//! Files that appear whole or not at all.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use flate2::Compression;
use flate2::write::GzEncoder;

use crate::error::{Problem, problem};
use crate::format::{Format, is_gzip};
use crate::{Array, Result, Separator, matrix_market, npy, npz, table};

/// The temporary files that are being written.
static UNFINISHED: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

fn unfinished() -> MutexGuard<'static, Vec<PathBuf>> {
    UNFINISHED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Removes the temporary files of writes that are under way, and calls `end` before any can start or fail. It is for a
/// program that is being interrupted, and that `end` then ends.
pub fn discard_unfinished(end: impl FnOnce()) {
    let paths = unfinished();
    paths.iter().for_each(|path| _ = fs::remove_file(path));
    end();
}

fn format_of(path: &Path) -> Result<Format> {
    Format::named_by(path)
        .and_then(|format| format.ok_or_else(Format::unknown))
        .map_err(|problem| problem.in_file(path))
}

/// Writes a file, which appears whole or not at all. Text reads back to the same bits. In an .npz the member is
/// `arr_0`, as NumPy names it.
pub fn write(path: impl AsRef<Path>, array: &Array) -> Result<()> {
    let path = path.as_ref();
    let format = format_of(path)?;
    let fill = |stream: &mut dyn Write| match format {
        Format::Table(separator) => table::write(stream, array, separator),
        Format::MatrixMarket => matrix_market::write(stream, array),
        Format::Npy | Format::Npz => npy::write(stream, array),
    };
    write_atomically(path, |file| match format {
        Format::Npz => npz::write(file, &[("arr_0", array)]),
        _ if is_gzip(path) => {
            let mut packer = BufWriter::new(GzEncoder::new(file, Compression::default()));
            fill(&mut packer)?;
            packer.into_inner()?.finish().map(drop)
        }
        _ => fill(file),
    })
}

/// Writes named arrays as an .npz, which appears whole or not at all.
pub fn write_npz(path: impl AsRef<Path>, members: &[(&str, &Array)]) -> Result<()> {
    write_atomically(path.as_ref(), |file| npz::write(file, members))
}

/// Writes CSV to any stream: one line for each row, and one for each value of a vector.
pub fn write_csv(writer: impl Write, array: &Array) -> io::Result<()> {
    table::write(writer, array, Separator::Comma)
}

/// Whether the path's format has a place for the [names of columns](Array::with_names).
pub fn keeps_names(path: impl AsRef<Path>) -> bool {
    matches!(format_of(path.as_ref()), Ok(Format::Table(_)))
}

/// Checks, before any long work, that [`write()`] knows the path's format and that its folder exists.
pub fn check_output(path: impl AsRef<Path>) -> Result<()> {
    format_of(path.as_ref()).and_then(|_| check_folder(path))
}

/// Checks that `path` could name a new file of any format.
pub fn check_folder(path: impl AsRef<Path>) -> Result<()> {
    check_place(path.as_ref()).map_err(|problem| problem.in_file(path.as_ref()))
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn check_place(path: &Path) -> Result<(), Problem> {
    if path.is_dir() {
        return Err(problem!("this is a folder, not a file"));
    }
    // Renaming over it would succeed.
    if path.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.permissions().readonly()) {
        return Err(problem!("the file is read-only"));
    }
    if !folder_of(path).is_dir() {
        return Err(problem!("the folder {} does not exist", folder_of(path).display()));
    }
    Ok(())
}

/// Has `fill` write a temporary file beside `path`, and renames it when it is complete. If anything fails, a file that
/// was already at `path` is left as it was.
pub fn write_atomically(path: &Path, fill: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>) -> Result<()> {
    let fill_and_flush = |file: &File| {
        let mut writer = BufWriter::with_capacity(1 << 16, file);
        fill(&mut writer).and_then(|()| writer.flush())
    };
    let write = || {
        check_place(path)?;
        // Through a symbolic link, it is the target that is replaced.
        let path = fs::canonicalize(path).unwrap_or_else(|_| path.into());
        let existing = fs::metadata(&path).ok();
        if existing.as_ref().is_some_and(|metadata| !metadata.is_file()) {
            // A pipe or a device cannot be renamed over.
            return Ok(fill_and_flush(&File::create(&path)?)?);
        }
        let (temporary, name) = {
            let mut unfinished = unfinished();
            // `File::create_new` gives the permissions that an ordinary new file would have.
            let temporary = tempfile::Builder::new()
                .prefix(".tilewright-")
                .make_in(folder_of(&path), |name| File::create_new(name))?;
            let name = temporary.path().to_owned();
            unfinished.push(name.clone());
            (temporary, name)
        };
        let finish = || {
            existing.map_or(Ok(()), |metadata| temporary.as_file().set_permissions(metadata.permissions()))?;
            fill_and_flush(temporary.as_file())?;
            temporary.as_file().sync_all()?;
            temporary.persist(&path).map(drop).map_err(|failure| failure.error)
        };
        let outcome = finish();
        unfinished().retain(|other| *other != name);
        Ok(outcome?)
    };
    write().map_err(|problem: Problem| problem.in_file(path))
}
