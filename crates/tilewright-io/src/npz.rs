//! NumPy's .npz format: a zip archive of .npy files.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::Path;

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use crate::error::{Problem, problem, quoted};
use crate::{Array, memory, npy};

fn stem(name: &str) -> String {
    name.strip_suffix(".npy").unwrap_or(name).to_owned()
}

/// The names in an archive, unless it is not a plain file that can be read as one.
pub fn members_of(path: &Path) -> Option<Vec<String>> {
    let archive = ZipArchive::new(path.is_file().then(|| File::open(path))?.ok()?).ok()?;
    archive.file_names().map(|name| Some(stem(&name.ok()?))).collect()
}

pub(crate) fn read(reader: impl Read + Seek, member: Option<&str>, takes_grids: bool) -> Result<Array, Problem> {
    let mut archive = ZipArchive::new(reader).map_err(|cause| problem!("this is not a readable .npz: {cause}"))?;
    let names: Vec<String> = archive.file_names().map(|name| Ok(stem(&name?))).collect::<Result<_, Problem>>()?;
    if !archive.file_names().any(|name| name.is_ok_and(|name| name.ends_with(".npy"))) && names.len() > 1 {
        return Err(problem!("this zip archive holds no .npy file; if it is a spreadsheet, save it as CSV"));
    }
    let listed = || names.iter().map(|name| quoted(name)).collect::<Vec<_>>().join(", ");
    let index = match member {
        _ if names.is_empty() => return Err(problem!("the archive is empty")),
        None if names.len() == 1 => 0,
        None => return Err(problem!("name one of its members, as in file.npz:member; it has {}", listed())),
        Some(member) => {
            let index = names.iter().position(|name| *name == stem(member));
            index.ok_or_else(|| problem!("there is no such member; the archive has {}", listed()))?
        }
    };
    let mut entry = archive.by_index(index)?;
    let size = entry.size();
    memory::check_room(size.into())?;
    let array = npy::read(&mut entry, Some(size), takes_grids)?;
    // The checksum is compared only on reading past the end.
    if entry.read(&mut [0])? > 0 {
        return Err(problem!("the member goes on after its last value"));
    }
    Ok(array)
}

pub(crate) fn write(writer: impl Write + Seek, members: &[(&str, &Array)]) -> io::Result<()> {
    let mut archive = ZipWriter::new(writer);
    let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored).large_file(true);
    for (name, array) in members {
        archive.start_file(format!("{name}.npy"), options)?;
        npy::write(&mut archive, array)?;
    }
    archive.finish()?;
    Ok(())
}
