//! Compiled kernels on disk. An entry is a hash followed by the image, in a file named after its key.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use xxhash_rust::xxh3::Xxh3;

use super::Source;
use super::search::path_variable;
use crate::Result;

/// `TILEWRIGHT_CACHE`, or else a folder in the user's cache.
pub(crate) fn directory() -> Option<PathBuf> {
    let user_cache = || {
        let named = path_variable(if cfg!(windows) { "LOCALAPPDATA" } else { "XDG_CACHE_HOME" });
        named.or_else(|| Some(std::env::home_dir()?.join(".cache")))
    };
    path_variable("TILEWRIGHT_CACHE").or_else(|| Some(user_cache()?.join("tilewright")))
}

/// Covers all that the image depends on. The architecture is among the options.
pub(super) fn key(source: &Source, options: &[String], (major, minor): (u32, u32)) -> u128 {
    let version = format!("{major}.{minor}");
    let headers = source.all_headers().flat_map(|header| [header.name, header.text]);
    let parts = [&version, source.text].into_iter().chain(headers).chain(options.iter().map(String::as_str));
    hash(parts.map(str::as_bytes))
}

fn hash<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> u128 {
    let mut hasher = Xxh3::new();
    for part in parts {
        hasher.update(&(part.len() as u64).to_le_bytes());
        hasher.update(part);
    }
    hasher.digest128()
}

pub(super) struct Cache {
    directory: Option<PathBuf>,
}

impl Cache {
    pub fn new(directory: Option<PathBuf>) -> Self {
        Self { directory }
    }

    /// A missing or damaged entry is built again. A cache that cannot be written only costs time.
    pub fn get_or_build(&self, key: u128, build: impl FnOnce() -> Result<Vec<u8>>) -> Result<Vec<u8>> {
        static HAS_WARNED: AtomicBool = AtomicBool::new(false);
        let Some(directory) = &self.directory else { return build() };
        let path = directory.join(format!("{key:032x}.kernel"));
        if let Some(image) = read(&path, key) {
            return Ok(image);
        }
        let image = build()?;
        if let Err(cause) = publish(directory, &path, key, &image)
            && !HAS_WARNED.swap(true, Ordering::Relaxed)
        {
            log::warn!(
                "cannot cache kernels in {}: {cause}; set TILEWRIGHT_CACHE to a writable folder",
                directory.display()
            );
        }
        Ok(image)
    }
}

/// The key is hashed too, so that an entry under the wrong name counts as damaged.
fn seal(key: u128, image: &[u8]) -> [u8; 16] {
    hash([&key.to_le_bytes(), image]).to_le_bytes()
}

fn read(path: &Path, key: u128) -> Option<Vec<u8>> {
    let entry = std::fs::read(path).ok()?;
    let (stored, image) = entry.split_first_chunk()?;
    (*stored == seal(key, image)).then(|| image.to_vec())
}

/// The rename is atomic, so other processes see a whole entry or none.
fn publish(directory: &Path, path: &Path, key: u128, image: &[u8]) -> io::Result<()> {
    std::fs::create_dir_all(directory)?;
    let mut file = tempfile::NamedTempFile::new_in(directory)?;
    file.write_all(&seal(key, image))?;
    file.write_all(image)?;
    file.persist(path)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build(image: &[u8]) -> impl FnOnce() -> Result<Vec<u8>> {
        move || Ok(image.to_vec())
    }

    #[test]
    fn an_entry_is_built_once() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::new(Some(folder.path().join("new")));
        assert_eq!(cache.get_or_build(1, build(b"first")).unwrap(), b"first");
        assert_eq!(cache.get_or_build(1, build(b"second")).unwrap(), b"first");
        assert_eq!(cache.get_or_build(2, build(b"second")).unwrap(), b"second");
        assert_eq!(folder.path().join("new").read_dir().unwrap().count(), 2);
    }

    #[test]
    fn a_damaged_entry_is_rebuilt() {
        let damages: [fn(&mut Vec<u8>); 4] = [Vec::clear, |e| e.truncate(18), |e| e[20] ^= 1, |e| e.push(0)];
        for damage in damages {
            let folder = tempfile::tempdir().unwrap();
            let cache = Cache::new(Some(folder.path().into()));
            cache.get_or_build(1, build(b"first image")).unwrap();
            let path = folder.path().read_dir().unwrap().next().unwrap().unwrap().path();
            let mut entry = std::fs::read(&path).unwrap();
            damage(&mut entry);
            std::fs::write(&path, entry).unwrap();
            assert_eq!(cache.get_or_build(1, build(b"rebuilt")).unwrap(), b"rebuilt");
            assert_eq!(cache.get_or_build(1, build(b"again")).unwrap(), b"rebuilt");
        }
    }

    #[test]
    fn an_unwritable_cache_still_gives_the_image() {
        let file = tempfile::NamedTempFile::new().unwrap();
        assert_eq!(Cache::new(Some(file.path().join("below"))).get_or_build(1, build(b"image")).unwrap(), b"image");
    }

    #[test]
    fn the_key_covers_source_headers_options_and_version() {
        static HEADER: Source = Source { name: "h.cuh", text: "int h;", headers: &[] };
        static HEADERS: [&Source; 1] = [&HEADER];
        let source = |text, headers| Source { name: "k.cu", text, headers };
        let options = |architecture: &str| [format!("--gpu-architecture={architecture}")];
        let keys = std::collections::HashSet::from([
            key(&source("int a;", &[]), &options("sm_80"), (13, 0)),
            key(&source("int b;", &[]), &options("sm_80"), (13, 0)),
            key(&source("int a;", &HEADERS), &options("sm_80"), (13, 0)),
            key(&source("int a;", &[]), &options("sm_90a"), (13, 0)),
            key(&source("int a;", &[]), &options("sm_80"), (13, 1)),
        ]);
        assert_eq!(keys.len(), 5);
    }
}
