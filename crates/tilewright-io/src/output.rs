//! Files that appear whole or not at all.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use crate::Result;
use crate::error::{Problem, problem};

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

pub(crate) fn check_place(path: &Path) -> Result<(), Problem> {
    if path.is_dir() {
        return Err(problem!("this is a folder, not a file"));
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
        // `File::create_new` gives the permissions that an ordinary new file would have.
        let temporary =
            tempfile::Builder::new().prefix(".tilewright-").make_in(folder_of(&path), |name| File::create_new(name))?;
        if let Some(metadata) = existing {
            temporary.as_file().set_permissions(metadata.permissions())?;
        }
        fill_and_flush(temporary.as_file())?;
        temporary.as_file().sync_all()?;
        temporary.persist(&path)?;
        Ok(())
    };
    write().map_err(|problem: Problem| problem.in_file(path))
}
