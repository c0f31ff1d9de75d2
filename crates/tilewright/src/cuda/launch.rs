//! Loads kernels on first use, and launches them.

use std::collections::HashMap;
use std::ffi::{CStr, c_void};
use std::sync::{PoisonError, RwLock};

use cudarc::driver::sys::{self, CUfunction_attribute as Attribute};

use super::Gpu;
use super::compile::{Architecture, Compiler, Variant};
use super::driver::{check, query};
use crate::backend::{View, ViewMut};
use crate::layout::Layout;
use crate::{CudaTier, Element, Error, Result};

const MOST_ARGUMENTS: usize = 16;

pub(super) struct KernelTable {
    compiler: &'static Compiler,
    architecture: Architecture,
    modules: RwLock<HashMap<Variant, Module>>,
}

struct Module {
    handle: sys::CUmodule,
    functions: Vec<(&'static CStr, sys::CUfunction)>,
}

impl Module {
    fn function(&self, entry: &CStr) -> Option<sys::CUfunction> {
        self.functions.iter().find(|(name, _)| *name == entry).map(|&(_, function)| function)
    }
}

impl KernelTable {
    pub fn new(compiler: &'static Compiler, architecture: Architecture) -> Self {
        Self { compiler, architecture, modules: RwLock::default() }
    }
}

/// A loaded kernel.
#[derive(Clone, Copy)]
pub struct Kernel {
    gpu: &'static Gpu,
    name: &'static CStr,
    function: sys::CUfunction,
}

/// The shape of a launch.
#[derive(Clone, Copy, Debug)]
pub struct Launch {
    grid: [usize; 3],
    block: [usize; 3],
    shared_bytes: usize,
    cooperative: bool,
    overlapping: bool,
}

impl Launch {
    /// A one-dimensional grid.
    pub fn new(blocks: usize, threads: usize) -> Self {
        Self::shaped([blocks, 1, 1], [threads, 1, 1])
    }

    /// A grid and blocks of up to three dimensions.
    pub fn shaped(grid: [usize; 3], block: [usize; 3]) -> Self {
        Self { grid, block, shared_bytes: 0, cooperative: false, overlapping: false }
    }

    /// Sets each block's dynamic shared memory.
    pub fn shared_bytes(self, shared_bytes: usize) -> Self {
        Self { shared_bytes, ..self }
    }

    /// On Hopper, starts the launch while the kernel before is finishing. The kernel must begin with
    /// `await_previous_kernel` or `overlap_with_neighbours`.
    pub fn overlapping(self) -> Self {
        Self { overlapping: true, ..self }
    }

    /// Makes all blocks run at once, which blocks that wait on each other need.
    pub fn cooperative(self) -> Self {
        Self { cooperative: true, ..self }
    }
}

/// A value that is passed to a kernel byte for byte. A `usize` arrives as an `i64`.
pub trait Argument {}
impl<T: Copy> Argument for T {}

/// `Matrix<T>` of `common.cuh`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct RawMatrix {
    origin: *const c_void,
    layout: Layout,
}

impl Gpu {
    /// Describes a view to a kernel that reads it.
    pub(super) fn input<T: Element>(&self, view: View<T>) -> RawMatrix {
        assert_eq!(view.location(), self.location(), "operands are staged before a launch");
        RawMatrix { origin: view.as_ptr().cast(), layout: view.layout() }
    }

    /// Describes a view to a kernel that writes it.
    pub(super) fn output<T: Element>(&self, view: &mut ViewMut<T>) -> RawMatrix {
        self.input(view.view())
    }

    /// The `extern "C"` kernel `entry` of `variant`, compiled or read from the cache on first use.
    pub fn kernel(&'static self, variant: Variant, entry: &'static CStr) -> Result<Kernel> {
        let modules = &self.kernels.modules;
        let known = modules.read().unwrap_or_else(PoisonError::into_inner).get(&variant).map(|m| m.function(entry));
        if let Some(Some(function)) = known {
            return Ok(Kernel { gpu: self, name: entry, function });
        }
        // Compiling takes a while, so it holds no lock. At worst two threads both do it.
        let image = match known {
            None => self.kernels.compiler.cached_image(&variant, self.kernels.architecture)?,
            Some(_) => Vec::new(),
        };
        let _current = self.enter()?;
        let mut modules = modules.write().unwrap_or_else(PoisonError::into_inner);
        let module = match modules.entry(variant) {
            std::collections::hash_map::Entry::Occupied(loaded) => loaded.into_mut(),
            std::collections::hash_map::Entry::Vacant(slot) => {
                // SAFETY: the image is the compiler's own output, checked against its hash.
                let handle =
                    unsafe { query("cuModuleLoadData", |out| sys::cuModuleLoadData(out, image.as_ptr().cast())) }?;
                slot.insert(Module { handle, functions: Vec::new() })
            }
        };
        let function = self.prepare_function(module.handle, entry)?;
        module.functions.push((entry, function));
        Ok(Kernel { gpu: self, name: entry, function })
    }

    /// Looks a kernel up, and allows it all the shared memory that the card has.
    fn prepare_function(&self, module: sys::CUmodule, entry: &CStr) -> Result<sys::CUfunction> {
        // SAFETY: the module is loaded, and each query writes one value.
        unsafe {
            let function = query("cuModuleGetFunction", |out| sys::cuModuleGetFunction(out, module, entry.as_ptr()))?;
            let fixed = query("cuFuncGetAttribute", |out| {
                sys::cuFuncGetAttribute(out, Attribute::CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function)
            })?;
            let dynamic = self.properties().shared_bytes as i32 - fixed;
            let limit = Attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
            check("cuFuncSetAttribute", sys::cuFuncSetAttribute(function, limit, dynamic))?;
            Ok(function)
        }
    }
}

impl Kernel {
    /// Queues the kernel on the GPU's stream. An empty grid does nothing.
    ///
    /// # Safety
    /// `arguments` must match the kernel's parameters, and the kernel must stay inside memory that it may use.
    pub unsafe fn launch(self, launch: Launch, arguments: &[&dyn Argument]) -> Result<()> {
        if launch.grid.contains(&0) {
            return Ok(());
        }
        if launch.grid.iter().chain(&launch.block).any(|&extent| extent > i32::MAX as usize) {
            return Err(Error::Cuda(format!("{:?} cannot be launched on a grid of {:?}", self.name, launch.grid)));
        }
        let mut pointers = [std::ptr::null_mut::<c_void>(); MOST_ARGUMENTS];
        for (index, argument) in arguments.iter().enumerate() {
            pointers[index] = std::ptr::from_ref(*argument).cast_mut().cast();
        }
        let ([gx, gy, gz], [bx, by, bz]) = (launch.grid.map(|n| n as u32), launch.block.map(|n| n as u32));
        let flag = |id, is_set: bool| {
            // SAFETY: all zeros is a valid attribute, and both of these take an integer at the start of their value.
            unsafe {
                let mut attribute = sys::CUlaunchAttribute { id, ..std::mem::zeroed() };
                (&raw mut attribute.value).cast::<i32>().write(is_set.into());
                attribute
            }
        };
        let overlapping = launch.overlapping && self.gpu.properties().best_tier() == CudaTier::Hopper;
        let mut attribute = if overlapping {
            flag(sys::CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, true)
        } else {
            flag(sys::CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_COOPERATIVE, launch.cooperative)
        };
        let configuration = sys::CUlaunchConfig {
            gridDimX: gx,
            gridDimY: gy,
            gridDimZ: gz,
            blockDimX: bx,
            blockDimY: by,
            blockDimZ: bz,
            sharedMemBytes: launch.shared_bytes as u32,
            hStream: self.gpu.stream(),
            attrs: &mut attribute,
            numAttrs: (overlapping || launch.cooperative).into(),
        };
        let _current = self.gpu.enter()?;
        // SAFETY: the caller's contract. The driver copies the arguments before it returns.
        let status = unsafe {
            sys::cuLaunchKernelEx(&configuration, self.function, pointers.as_mut_ptr(), std::ptr::null_mut())
        };
        check(self.name.to_str().unwrap_or("a kernel"), status)
    }
}
