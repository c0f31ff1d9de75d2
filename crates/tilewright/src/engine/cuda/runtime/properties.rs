//! What the driver tells of a card without a context.

use std::ffi::CStr;
use std::sync::OnceLock;

use super::compile::Architecture;
use super::{Driver, Rates, check, query, sys};
use crate::{CudaTier, Error, Result};

/// What plans need to know about a card.
#[derive(Clone, Debug)]
pub struct Properties {
    /// The product name.
    pub name: String,
    /// The compute capability, as `(major, minor)`.
    pub capability: (u32, u32),
    /// The number of streaming multiprocessors.
    pub multiprocessors: usize,
    /// The most shared memory that one block can have, in bytes.
    pub shared_bytes: usize,
    /// The size of device memory.
    pub memory_bytes: usize,
    pub(crate) rates: Rates,
}

impl Properties {
    /// Needs no context, so it is quick.
    pub(crate) fn of(ordinal: usize) -> Result<Self> {
        let device = device_handle(ordinal)?;
        let mut name = [0u8; 256];
        // SAFETY: the name fits the buffer, whose last byte stays zero, and the other call writes one integer.
        let memory_bytes = unsafe {
            check("cuDeviceGetName", sys::cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as i32 - 1, device))?;
            query("cuDeviceTotalMem", |out| sys::cuDeviceTotalMem_v2(out, device))?
        };
        let name: String = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into();
        let capability = (
            attribute(device, sys::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)? as u32,
            attribute(device, sys::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)? as u32,
        );
        Ok(Self {
            rates: Rates::of(capability, &name),
            name,
            capability,
            multiprocessors: attribute(device, sys::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
            shared_bytes: attribute(device, sys::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?,
            memory_bytes,
        })
    }

    /// Those of the GPU at an [index](Driver::ordinal_of), if the driver has been loaded.
    pub(crate) fn if_known(index: usize) -> Option<&'static Self> {
        static ALL: OnceLock<Vec<Option<Properties>>> = OnceLock::new();
        let driver = Driver::if_loaded()?;
        let all = ALL.get_or_init(|| (0..driver.gpu_count).map(|ordinal| Self::of(ordinal).ok()).collect());
        all.get(driver.ordinal_of(index))?.as_ref()
    }

    /// What it compiles for.
    pub fn architecture(&self) -> Architecture {
        Architecture::of(self.capability)
    }

    /// The fastest tier that the card can run.
    pub fn best_tier(&self) -> CudaTier {
        self.architecture().best_tier()
    }

    pub(crate) fn tier_under(&self, highest: Option<CudaTier>) -> CudaTier {
        highest.map_or(self.best_tier(), |highest| highest.min(self.best_tier()))
    }
}

pub(super) fn device_handle(ordinal: usize) -> Result<sys::CUdevice> {
    match Driver::get()?.gpu_count {
        0 => Err(Error::CudaUnavailable(
            "the NVIDIA driver sees no GPU; check nvidia-smi and CUDA_VISIBLE_DEVICES".into(),
        )),
        count if ordinal >= count => {
            Err(Error::CudaUnavailable(format!("there is no cuda:{ordinal}; the last GPU is cuda:{}", count - 1)))
        }
        // SAFETY: the call writes one handle.
        _ => unsafe { query("cuDeviceGet", |out| sys::cuDeviceGet(out, ordinal as i32)) },
    }
}

pub(super) fn attribute(device: sys::CUdevice, attribute: u32) -> Result<usize> {
    // SAFETY: the call writes one integer.
    Ok(unsafe { query("cuDeviceGetAttribute", |out| sys::cuDeviceGetAttribute(out, attribute, device)) }? as usize)
}

#[cfg(test)]
impl Properties {
    /// The card whose name ends so.
    pub(crate) fn known(ending: &str) -> Self {
        let cards = [
            ("Tesla T4", (7, 5), 40, 64, 16),
            ("NVIDIA A100", (8, 0), 108, 163, 40),
            ("NVIDIA L4", (8, 9), 58, 99, 24),
            ("NVIDIA GeForce RTX 4090", (8, 9), 128, 99, 24),
            ("NVIDIA H100", (9, 0), 132, 227, 80),
            ("NVIDIA H20", (9, 0), 78, 227, 96),
            ("NVIDIA B200", (10, 0), 148, 227, 180),
            ("NVIDIA GeForce RTX 5090", (12, 0), 170, 99, 32),
        ];
        let (name, capability, multiprocessors, shared, memory) =
            cards.into_iter().find(|card| card.0.ends_with(ending)).unwrap();
        let rates = Rates::of(capability, name);
        Self {
            name: name.into(),
            capability,
            multiprocessors,
            shared_bytes: shared << 10,
            memory_bytes: memory << 30,
            rates,
        }
    }
}
