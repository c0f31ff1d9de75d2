//! Files that appear whole or not at all.

use std::fs::{self, File};
use std::io::{self, BufWriter, Seek, Write};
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

/// A device or a pipe, such as /dev/null, gets CSV as standard output does.
fn format_of(path: &Path) -> Result<Format> {
    let is_stream = || matches!(destination(path), Ok(Destination::Stream));
    let format = Format::named_by(path).or_else(|| is_stream().then_some(Format::Table(Separator::Comma)));
    format.ok_or_else(|| {
        problem!("the extension does not name a format; use .npy, .npz, .mtx, .csv, .tsv or .txt").in_file(path)
    })
}

enum Destination {
    /// A device, a pipe, or a file that a process has open, such as the one behind /dev/stdout. It is appended to,
    /// since whoever opened it has already emptied it or chosen not to.
    Stream,
    /// A file, perhaps new, at the end of any symbolic links.
    File(PathBuf),
}

fn destination(path: &Path) -> io::Result<Destination> {
    const MOST_LINKS: usize = 40;
    let mut path = path.to_owned();
    for _ in 0..MOST_LINKS {
        let is_descriptor = folder_of(&path)
            .canonicalize()
            .is_ok_and(|folder| folder.ends_with("fd") && (folder.starts_with("/proc") || folder.starts_with("/dev")));
        if is_descriptor || path.metadata().is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir()) {
            return Ok(Destination::Stream);
        }
        let Ok(target) = path.read_link() else { return Ok(Destination::File(path)) };
        path = folder_of(&path).join(target);
    }
    Err(io::Error::other("too many levels of symbolic links"))
}

/// Writes a file, which appears whole or not at all. Text reads back to the same bits. In an .npz the member is
/// `arr_0`, as NumPy names it.
pub fn write(path: impl AsRef<Path>, array: &Array) -> Result<()> {
    let path = path.as_ref();
    let format = format_of(path)?;
    let fill = |stream: &mut dyn Write| match format {
        Format::Table(separator) => check_flat(array).and_then(|()| table::write(stream, array, separator)),
        Format::MatrixMarket => check_flat(array).and_then(|()| matrix_market::write(stream, array)),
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
    check_flat(array).and_then(|()| table::write(writer, array, Separator::Comma))
}

fn check_flat(array: &Array) -> io::Result<()> {
    array.planes.map_or(Ok(()), |_| Err(io::Error::other("a grid of three dimensions needs a .npy or .npz file")))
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
    let Destination::File(path) = destination(path)? else { return Ok(()) };
    if let Ok(metadata) = path.metadata() {
        // Renaming over it would succeed.
        if metadata.permissions().readonly() {
            return Err(problem!("the file is read-only"));
        }
        File::options().write(true).open(&path)?;
    } else if !folder_of(&path).is_dir() {
        return Err(problem!("the folder {} does not exist", folder_of(&path).display()));
    }
    Ok(())
}

/// Gives a new file the owner, group and mode of the one that it is to replace. False if it cannot stand in for it.
fn takes_after(new: &File, old: &fs::Metadata) -> bool {
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, fchown};
        if old.nlink() > 1 || fchown(new, Some(old.uid()), Some(old.gid())).is_err() {
            return false;
        }
    }
    new.set_permissions(old.permissions()).is_ok()
}

/// Has `fill` write a temporary file, which takes the place of `path` when it is complete. If `fill` fails, a file that
/// was already there is left as it was. Where a rename would change that file's owner or links, it gets a copy.
pub fn write_atomically(path: &Path, fill: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>) -> Result<()> {
    let fill_and_flush = |file: &File| {
        let mut writer = BufWriter::with_capacity(1 << 16, file);
        fill(&mut writer).and_then(|()| writer.flush())
    };
    let copy = |mut whole: &File, target: &mut fs::OpenOptions, path: &Path| {
        whole.rewind().and_then(|()| io::copy(&mut whole, &mut target.open(path)?).map(drop))
    };
    let write = || {
        check_place(path)?;
        let Destination::File(path) = destination(path)? else {
            // An archive goes back to fill in its headers, which a stream cannot do.
            if Format::named_by(path) == Some(Format::Npz) {
                let whole = tempfile::tempfile()?;
                return Ok(fill_and_flush(&whole).and_then(|()| copy(&whole, File::options().append(true), path))?);
            }
            return Ok(fill_and_flush(&File::options().append(true).open(path)?)?);
        };
        let existing = fs::metadata(&path).ok();
        let (temporary, name, is_beside) = {
            let mut unfinished = unfinished();
            // `File::create_new` gives the permissions that an ordinary new file would have.
            let beside = tempfile::Builder::new()
                .prefix(".tilewright-")
                .make_in(folder_of(&path), |name| File::create_new(name));
            let is_beside = beside.is_ok();
            let temporary =
                beside.or_else(|cause| if existing.is_some() { tempfile::NamedTempFile::new() } else { Err(cause) })?;
            let name = temporary.path().to_owned();
            unfinished.push(name.clone());
            (temporary, name, is_beside)
        };
        let finish = || {
            let may_rename = is_beside && existing.is_none_or(|old| takes_after(temporary.as_file(), &old));
            fill_and_flush(temporary.as_file())?;
            if !may_rename {
                // An interrupt waits for the copy.
                let _unfinished = unfinished();
                return copy(temporary.as_file(), File::options().write(true).truncate(true), &path);
            }
            temporary.as_file().sync_all()?;
            temporary.persist(&path).map(drop).map_err(|failure| failure.error)
        };
        let outcome = finish();
        unfinished().retain(|other| *other != name);
        Ok(outcome?)
    };
    write().map_err(|problem: Problem| problem.in_file(path))
}
