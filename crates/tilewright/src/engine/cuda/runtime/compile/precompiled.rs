//! Kernels that a package carries, so that it needs no compiler. In the repository the pack is empty.
//!
//! A pack is a run of groups, one for each target and source file, since a file's variants compress well together. A
//! group is a [`Header`], an [`Entry`] for each variant, and their images as one LZMA2 stream.

use std::io::{self, Read, Write};
use std::sync::LazyLock;

use bytemuck::{bytes_of, cast_slice, pod_read_unaligned};
use lzma_rust2::{Lzma2Options, Lzma2Reader, Lzma2Writer};

use super::{Architecture, Compiler, Target, Variant, cache};
use crate::{Error, Result};

/// The wheel has two libraries, which share one file beside them. Anything else that has kernels holds its own.
pub(super) static PACK: LazyLock<Pack> = LazyLock::new(|| {
    let beside = || std::fs::read(super::search::own_folder()?.join("tilewright-kernels.pack")).ok();
    match &include_bytes!("precompiled.pack")[..] {
        [] => Pack(beside().unwrap_or_default().leak()),
        own => Pack(own),
    }
});

const DICTIONARY_BYTES: u32 = 4 << 20;

/// The architecture, 1 for PTX, the number of entries, and the length of the stream.
type Header = [u32; 4];
/// The variant's key, and the length of its image.
type Entry = [u128; 2];

#[derive(Clone, Copy)]
pub(super) struct Pack<'a>(&'a [u8]);

struct Group<'a> {
    target: Target,
    entries: &'a [u8],
    stream: &'a [u8],
}

/// It covers the source, so a pack that is out of date gives nothing.
fn key(variant: &Variant, target: Target) -> u128 {
    cache::key(variant.source(), &super::options(variant, target), (0, 0))
}

impl<'a> Pack<'a> {
    fn groups(self) -> impl Iterator<Item = Group<'a>> {
        let mut rest = self.0;
        std::iter::from_fn(move || {
            let [architecture, is_ptx, count, len]: Header = pod_read_unaligned(rest.split_off(..size_of::<Header>())?);
            let target = Target { architecture: Architecture(architecture), is_ptx: is_ptx == 1 };
            let entries = rest.split_off(..count as usize * size_of::<Entry>())?;
            Some(Group { target, entries, stream: rest.split_off(..len as usize)? })
        })
    }

    /// The code that the card should be able to run, the closest first.
    pub fn targets_for(self, card: Architecture) -> Vec<Target> {
        let mut targets: Vec<_> =
            self.groups().map(|group| group.target).filter(|target| target.runs_on(card)).collect();
        targets.sort_by_key(|target| (target.is_ptx, std::cmp::Reverse(target.architecture.0)));
        targets.dedup();
        targets
    }

    pub fn image(self, variant: &Variant, target: Target) -> Option<Result<Vec<u8>>> {
        let key = key(variant, target);
        self.groups().filter(|group| group.target == target).find_map(|group| {
            let mut start = 0;
            for [found, len] in group.entries.chunks(size_of::<Entry>()).map(pod_read_unaligned::<Entry>) {
                if found == key {
                    let damaged = |cause| Error::Cuda(format!("the precompiled {variant} is damaged: {cause}"));
                    return Some(unpack(group.stream, start, len as usize).map_err(damaged));
                }
                start += len as u64;
            }
            None
        })
    }
}

fn unpack(stream: &[u8], start: u64, len: usize) -> io::Result<Vec<u8>> {
    let (mut images, mut image) = (Lzma2Reader::new(stream, DICTIONARY_BYTES, None), vec![0; len]);
    io::copy(&mut images.by_ref().take(start), &mut io::sink())?;
    images.read_exact(&mut image).map(|()| image)
}

/// The pack of these kernels for one target. Packs may be joined end to end.
pub fn precompile(compiler: &Compiler, variants: Vec<Variant>, target: Target) -> Result<Vec<u8>> {
    pack(variants, target, |variant| compiler.cached_image(variant, target))
}

fn pack(mut variants: Vec<Variant>, target: Target, image: impl Fn(&Variant) -> Result<Vec<u8>>) -> Result<Vec<u8>> {
    let mut pack = Vec::new();
    variants.sort_by_key(|variant| variant.source().name);
    for group in variants.chunk_by(|a, b| a.source().name == b.source().name) {
        let images = group.iter().map(&image).collect::<Result<Vec<_>>>()?;
        let entry = |(variant, image): (_, &Vec<u8>)| [key(variant, target), image.len() as u128];
        let entries: Vec<Entry> = group.iter().zip(&images).map(entry).collect();
        let stream = compress(&images.concat()).expect("writing to memory does not fail");
        let header: Header = [target.architecture.0, target.is_ptx.into(), entries.len() as u32, stream.len() as u32];
        pack.extend([bytes_of(&header), cast_slice(&entries), &stream].concat());
    }
    Ok(pack)
}

fn compress(images: &[u8]) -> io::Result<Vec<u8>> {
    let mut options = Lzma2Options::with_preset(9);
    // Instructions are 16 bytes long.
    let lzma = &mut options.lzma_options;
    (lzma.dict_size, lzma.pb, lzma.lp, lzma.lc) = (DICTIONARY_BYTES, 4, 4, 0);
    let mut writer = Lzma2Writer::new(Vec::new(), options);
    writer.write_all(images)?;
    writer.finish()
}

#[cfg(test)]
mod tests {
    use super::super::Source;
    use super::*;
    use crate::DType;

    fn variants() -> Vec<Variant> {
        static SOURCES: [Source; 2] =
            [Source { name: "a.cu", text: "a", headers: &[] }, Source { name: "b.cu", text: "b", headers: &[] }];
        (0..9usize).map(|size| Variant::new(&SOURCES[size % 2], DType::F32).number("SIZE", size)).collect()
    }

    fn packed(variants: &[Variant], targets: &[&str]) -> Vec<u8> {
        let one = |name: &&str| pack(variants.to_vec(), name.parse().unwrap(), |v| Ok(format!("{name} {v}").into()));
        targets.iter().flat_map(|name| one(name).unwrap()).collect()
    }

    #[test]
    fn each_image_comes_back_and_no_other() {
        let mut variants = variants();
        let left_out = variants.pop().unwrap();
        let bytes = packed(&variants, &["sm_80", "compute_80"]);
        for name in ["sm_80", "compute_80"] {
            for variant in &variants {
                let image = Pack(&bytes).image(variant, name.parse().unwrap()).unwrap().unwrap();
                assert_eq!(image, format!("{name} {variant}").as_bytes());
            }
            assert!(Pack(&bytes).image(&left_out, name.parse().unwrap()).is_none());
        }
    }

    #[test]
    fn a_card_gets_a_cubin_of_its_own_generation_or_else_ptx() {
        let variants = &variants()[..1];
        let bytes = packed(variants, &["sm_75", "sm_80", "sm_90a", "sm_100", "sm_120", "compute_100"]);
        let chosen = [70, 75, 86, 89, 90, 103, 110, 121, 130].map(|card| {
            Pack(&bytes).targets_for(Architecture(card)).first().map_or("none".into(), |target| target.to_string())
        });
        assert_eq!(chosen.join(" "), "none sm_75 sm_80 sm_80 sm_90a sm_100 compute_100 sm_120 compute_100");
        assert_eq!(
            Pack(&bytes).targets_for(Architecture(103)),
            ["sm_100", "compute_100"].map(|name| name.parse().unwrap())
        );
        assert!(Pack(&[]).targets_for(Architecture(90)).is_empty());
        assert!(Pack(&packed(variants, &["compute_80"])).targets_for(Architecture(90)).is_empty());
    }
}
