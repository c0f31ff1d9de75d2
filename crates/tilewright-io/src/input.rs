//! Opens a file or a stream, unpacks it, and hands it to its format's reader.

use std::fs::File;
use std::io::{self, BufReader, Cursor, Read};
use std::path::{Path, PathBuf};

use flate2::read::MultiGzDecoder;

use crate::error::{Problem, problem};
use crate::format::{Format, GZIP_MAGIC};
use crate::lines::Lines;
use crate::options::Progress;
use crate::{Array, ReadOptions, Result, matrix_market, memory, npy, npz, table};

/// Reads a file. `archive.npz:name` reads one member, and an archive with a single member needs no name.
pub fn read(path: impl AsRef<Path>) -> Result<Array> {
    read_with(path, &ReadOptions::new())
}

/// As [`read`], with options. A file whose extension names no format is read by its content.
pub fn read_with(path: impl AsRef<Path>, options: &ReadOptions) -> Result<Array> {
    let path = path.as_ref();
    let (file, member) = split_member(path);
    let read = || {
        let (handle, format) = (File::open(&file)?, Format::named_by(&file));
        let size = Some(handle.metadata()?).filter(|metadata| metadata.is_file()).map(|metadata| metadata.len());
        let reader = Counted::new(handle, size, options);
        match format {
            Some(Format::Npz) if size.is_some() => {
                check_columns(options, npz::read(BufReader::new(reader), member.as_deref(), options.takes_grids))
            }
            _ => read_stream(reader, (format, size), member.as_deref(), options),
        }
    };
    read().map_err(|problem| problem.in_file(path))
}

/// Reads any of the formats from a stream, such as standard input, by its content. Errors call it `name`.
pub fn read_from(reader: impl Read, name: impl AsRef<Path>, options: &ReadOptions) -> Result<Array> {
    read_stream(Counted::new(reader, None, options), (None, None), None, options)
        .map_err(|problem| problem.in_file(name.as_ref()))
}

/// The file that [`read`] would open: the path without the name of a member.
pub fn file_of(path: impl AsRef<Path>) -> PathBuf {
    split_member(path.as_ref()).0
}

fn split_member(path: &Path) -> (PathBuf, Option<String>) {
    let split = path.to_str().filter(|_| !path.exists()).and_then(|text| {
        let colon = text.to_ascii_lowercase().rfind(".npz:")? + ".npz".len();
        Some((text[..colon].into(), Some(text[colon + 1..].into())))
    });
    split.unwrap_or((path.into(), None))
}

/// The first bytes, and the whole stream again.
fn peek<'r>(mut reader: impl Read + 'r) -> io::Result<(Vec<u8>, Box<dyn Read + 'r>)> {
    let mut start = Vec::new();
    reader.by_ref().take(8).read_to_end(&mut start)?;
    Ok((start.clone(), Box::new(Cursor::new(start).chain(reader))))
}

fn read_stream(
    reader: impl Read,
    (format, mut size): (Option<Format>, Option<u64>),
    member: Option<&str>,
    options: &ReadOptions,
) -> Result<Array, Problem> {
    let (mut start, mut reader) = peek(reader)?;
    if start.starts_with(GZIP_MAGIC) {
        ((start, reader), size) = (peek(MultiGzDecoder::new(reader))?, None);
    }
    let array = match format.or(Format::of_binary(&start)) {
        // A checksum is compared only on reading past the end.
        Some(Format::Npy) => npy::read(&mut reader, size, options.takes_grids)
            .and_then(|array| Ok(reader.read(&mut [0]).map(|_| array)?)),
        Some(Format::Npz) => npz::read(Cursor::new(read_whole(reader)?), member, options.takes_grids),
        _ => {
            let mut lines = Lines::new(reader);
            lines.advance()?;
            if format != Some(Format::MatrixMarket) && !matrix_market::is_banner(&lines.text) {
                return table::read(lines, options);
            }
            matrix_market::read(lines)
        }
    };
    check_columns(options, array)
}

fn check_columns(options: &ReadOptions, array: Result<Array, Problem>) -> Result<Array, Problem> {
    match (options.columns.is_empty(), options.by.is_empty()) {
        (true, true) => array,
        (false, _) => Err(problem!("--columns picks only from tables of text")),
        (_, false) => Err(problem!("--by picks only from tables of text")),
    }
}

/// An archive's index is at its end.
fn read_whole(mut reader: impl Read) -> Result<Vec<u8>, Problem> {
    const STEP: usize = 1 << 20;
    let mut bytes = Vec::new();
    loop {
        memory::reserve(&mut bytes, STEP)?;
        if reader.by_ref().take(STEP as u64).read_to_end(&mut bytes)? == 0 {
            return Ok(bytes);
        }
    }
}

/// Reports how much has been read.
struct Counted<R> {
    reader: R,
    done: u64,
    size: Option<u64>,
    progress: Option<Progress>,
}

impl<R> Counted<R> {
    fn new(reader: R, size: Option<u64>, options: &ReadOptions) -> Self {
        Self { reader, done: 0, size, progress: options.progress.clone() }
    }
}

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        const MOST_BETWEEN_REPORTS: usize = 16 << 20;
        let most = buffer.len().min(MOST_BETWEEN_REPORTS);
        let len = self.reader.read(&mut buffer[..most])?;
        self.done += len as u64;
        self.progress.as_ref().inspect(|report| report(self.done, self.size));
        Ok(len)
    }
}

impl<R: io::Seek> io::Seek for Counted<R> {
    fn seek(&mut self, to: io::SeekFrom) -> io::Result<u64> {
        self.reader.seek(to)
    }
}
