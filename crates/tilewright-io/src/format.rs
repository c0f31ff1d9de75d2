//! Tells the formats apart, by name or by content.

use std::path::Path;

use crate::Separator;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Format {
    Npy,
    Npz,
    MatrixMarket,
    /// With the separator that is written. The one that is read is found in the file.
    Table(Separator),
}

pub(crate) const GZIP_MAGIC: &[u8] = b"\x1f\x8b";

fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase()
}

pub(crate) fn is_gzip(path: &Path) -> bool {
    extension(path) == "gz"
}

impl Format {
    /// `None` if the extension names no format.
    pub fn named_by(path: &Path) -> Option<Self> {
        let inner = if is_gzip(path) { path.file_stem().unwrap_or_default().as_ref() } else { path };
        Some(match extension(inner).as_str() {
            "npy" => Self::Npy,
            "npz" if !is_gzip(path) => Self::Npz,
            "mtx" => Self::MatrixMarket,
            "csv" | "txt" | "dat" => Self::Table(Separator::Comma),
            "tsv" | "tab" => Self::Table(Separator::Tab),
            _ => return None,
        })
    }

    /// The binary format that a stream starts like. Text tells its own format once it is decoded.
    pub fn of_binary(start: &[u8]) -> Option<Self> {
        [(crate::npy::MAGIC, Self::Npy), (b"PK\x03\x04", Self::Npz)]
            .into_iter()
            .find_map(|(magic, format)| start.starts_with(magic).then_some(format))
    }
}
