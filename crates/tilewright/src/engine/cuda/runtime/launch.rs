//! Loads kernels on first use, and launches them.

use std::collections::HashMap;
use std::ffi::{CStr, c_void};
use std::sync::{OnceLock, PoisonError, RwLock};

use super::Gpu;
use super::compile::{self, Architecture, Variant};
use super::driver::{check, query};
use super::sys;
use crate::core::layout::Layout;
use crate::core::trace::{self, Label};
use crate::core::{View, ViewMut, Views, ViewsMut};
use crate::{CudaTier, Element, Error, Result};

const MOST_ARGUMENTS: usize = 16;

pub(super) struct KernelTable {
    architecture: Architecture,
    modules: RwLock<HashMap<Variant, Module>>,
    largest_cluster: OnceLock<usize>,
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
    pub fn new(architecture: Architecture) -> Self {
        Self { architecture, modules: RwLock::default(), largest_cluster: OnceLock::new() }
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
    cluster: usize,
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
        Self { grid, block, shared_bytes: 0, cluster: 1, cooperative: false, overlapping: false }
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

    /// On Hopper, makes each run of this many blocks a cluster: they run at once, and reach each other's shared memory.
    pub fn in_clusters(self, cluster: usize) -> Self {
        Self { cluster, ..self }
    }

    /// Makes all blocks run at once, which blocks that wait on each other need.
    pub fn cooperative(self) -> Self {
        Self { cooperative: true, ..self }
    }

    fn configuration(self, stream: sys::CUstream, attributes: &[sys::CUlaunchAttribute]) -> sys::CUlaunchConfig {
        let ([grid, block], count) =
            ([self.grid, self.block].map(|shape| shape.map(|n| n as u32)), attributes.len() as u32);
        let (shared_bytes, attributes) = (self.shared_bytes as u32, attributes.as_ptr());
        sys::CUlaunchConfig { grid, block, shared_bytes, stream, attributes, count }
    }
}

/// A value that is passed to a kernel byte for byte. A `usize` arrives as an `i64`.
pub trait Argument {}
impl<T: Copy> Argument for T {}

/// `Matrix<T>` of `common.cuh`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct RawMatrix {
    origin: *const c_void,
    layout: Layout,
}

/// `Batch<T>` of `common.cuh`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct RawBatch {
    first: RawMatrix,
    stride: isize,
}

impl RawBatch {
    pub fn without_origin(self) -> Self {
        Self { first: RawMatrix { origin: std::ptr::null(), ..self.first }, ..self }
    }
}

impl Gpu {
    /// Describes a batch, which is not empty, to a kernel that reads it.
    pub(crate) fn inputs<T: Element>(&self, batch: Views<T>) -> RawBatch {
        RawBatch { first: self.input(batch.at(0)), stride: batch.stride() }
    }

    /// The same, for a kernel that writes it.
    pub(crate) fn outputs<T: Element>(&self, batch: &mut ViewsMut<T>) -> RawBatch {
        self.inputs(batch.view())
    }

    /// The most blocks in a cluster if each takes a whole multiprocessor. It is found once, with any `kernel`.
    pub(crate) fn largest_cluster(&self, kernel: impl FnOnce() -> Result<Kernel>) -> Result<usize> {
        if let Some(&known) = self.kernels.largest_cluster.get() {
            return Ok(known);
        }
        let (function, _current) = (kernel()?.function, self.enter()?);
        let launch =
            Launch::new(self.properties().multiprocessors, 32).shared_bytes(self.properties().shared_bytes * 3 / 4);
        let configuration = launch.configuration(std::ptr::null_mut(), &[]);
        // SAFETY: the function is loaded, and the call writes one integer.
        let largest = unsafe {
            query("cuOccupancyMaxPotentialClusterSize", |out| {
                sys::cuOccupancyMaxPotentialClusterSize(out, function, &configuration)
            })
        }?;
        Ok(*self.kernels.largest_cluster.get_or_init(|| largest.max(1) as usize))
    }

    /// Describes a view to a kernel that reads it.
    pub(crate) fn input<T: Element>(&self, view: View<T>) -> RawMatrix {
        assert_eq!(view.location(), self.location(), "operands are staged before a launch");
        assert!(!view.is_conjugated(), "a kernel that can conjugate is told to");
        RawMatrix { origin: view.as_ptr().cast(), layout: view.layout() }
    }

    /// Describes a view to a kernel that writes it.
    pub(crate) fn output<T: Element>(&self, view: &mut ViewMut<T>) -> RawMatrix {
        self.input(view.view())
    }

    /// The variants that have been loaded.
    pub fn loaded_variants(&self) -> Vec<Variant> {
        self.kernels.modules.read().unwrap_or_else(PoisonError::into_inner).keys().cloned().collect()
    }

    /// The `extern "C"` kernel `entry` of `variant`, compiled or read from the cache on first use.
    pub fn kernel(&'static self, variant: Variant, entry: &'static CStr) -> Result<Kernel> {
        let modules = &self.kernels.modules;
        let known = modules.read().unwrap_or_else(PoisonError::into_inner).get(&variant).map(|m| m.function(entry));
        if let Some(Some(function)) = known {
            return Ok(Kernel { gpu: self, name: entry, function });
        }
        let _span = trace::host_span(|| format!("load {variant}"));
        // Compiling takes a while, so it holds no lock. At worst two threads both do it.
        let _current = self.enter()?;
        let load = |image: &[u8]| {
            let mut handle = std::ptr::null_mut();
            // SAFETY: the image is the compiler's own output: part of this program, or checked against its hash.
            match unsafe { sys::cuModuleLoadData(&mut handle, image.as_ptr().cast()) } {
                sys::CUDA_ERROR_NO_BINARY_FOR_GPU
                | sys::CUDA_ERROR_INVALID_IMAGE
                | sys::CUDA_ERROR_UNSUPPORTED_PTX_VERSION => Ok(None),
                status => check("cuModuleLoadData", status).map(|()| Some(handle)),
            }
        };
        let handle = known.is_none().then(|| compile::load(&variant, self.kernels.architecture, load)).transpose()?;
        let mut modules = modules.write().unwrap_or_else(PoisonError::into_inner);
        let new = || Module { handle: handle.expect("a module is never unloaded"), functions: Vec::new() };
        let module = modules.entry(variant).or_insert_with(new);
        let function = self.prepare_function(module.handle, entry)?;
        module.functions.push((entry, function));
        Ok(Kernel { gpu: self, name: entry, function })
    }

    /// Looks a kernel up, and allows it all the shared memory and the largest clusters that the card has.
    fn prepare_function(&self, module: sys::CUmodule, entry: &CStr) -> Result<sys::CUfunction> {
        // SAFETY: the module is loaded, and each query writes one value.
        unsafe {
            let function = query("cuModuleGetFunction", |out| sys::cuModuleGetFunction(out, module, entry.as_ptr()))?;
            let fixed = query("cuFuncGetAttribute", |out| {
                sys::cuFuncGetAttribute(out, sys::CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function)
            })?;
            let dynamic = self.properties().shared_bytes as i32 - fixed;
            let limit = sys::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
            check("cuFuncSetAttribute", sys::cuFuncSetAttribute(function, limit, dynamic))?;
            if self.properties().architecture().has_clusters() {
                let large_clusters = sys::CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED;
                check("cuFuncSetAttribute", sys::cuFuncSetAttribute(function, large_clusters, 1))?;
            }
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
        let overlapping = launch.overlapping && self.gpu.properties().best_tier() == CudaTier::Hopper;
        let wanted = [
            (overlapping, sys::CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, [1, 0, 0]),
            (launch.cooperative, sys::CU_LAUNCH_ATTRIBUTE_COOPERATIVE, [1, 0, 0]),
            (launch.cluster > 1, sys::CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, [launch.cluster as u32, 1, 1]),
            (self.gpu.needs_priority(), sys::CU_LAUNCH_ATTRIBUTE_PRIORITY, [(-1i32).cast_unsigned(), 0, 0]),
        ];
        let (mut attributes, mut count) = ([sys::CUlaunchAttribute::default(); 4], 0);
        for (_, id, value) in wanted.into_iter().filter(|&(is_set, ..)| is_set) {
            attributes[count] = sys::CUlaunchAttribute { id, value, ..Default::default() };
            count += 1;
        }
        let name = self.name.to_str().unwrap_or("a kernel");
        // SAFETY: the caller's contract. The driver copies the arguments before it returns.
        let status = self.gpu.stream.enqueue(Label::kernel(name), |stream| unsafe {
            let configuration = launch.configuration(stream, &attributes[..count]);
            sys::cuLaunchKernelEx(&configuration, self.function, pointers.as_mut_ptr(), std::ptr::null_mut())
        })?;
        check(name, status)
    }
}
