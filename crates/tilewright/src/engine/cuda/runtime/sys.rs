//! The part of the driver's interface that we call, with the names, values and signatures of cuda.h.
//!
//! Statuses are plain integers, since newer drivers return codes that no enum of ours could list.

#![allow(missing_docs, non_snake_case, non_camel_case_types, clippy::missing_safety_doc, reason = "cuda.h has these")]

use std::ffi::{c_char, c_void};
use std::sync::OnceLock;

use libloading::Library;

pub type CUresult = u32;
pub type CUdevice = i32;
pub type CUdeviceptr = u64;
pub type CUcontext = *mut c_void;
pub type CUevent = *mut c_void;
pub type CUfunction = *mut c_void;
pub type CUmemoryPool = *mut c_void;
pub type CUmodule = *mut c_void;
pub type CUstream = *mut c_void;

macro_rules! constants {
    ($($name:ident = $value:literal),*) => { $(pub const $name: u32 = $value;)* };
}
constants! {
    CUDA_SUCCESS = 0, CUDA_ERROR_OUT_OF_MEMORY = 2, CUDA_ERROR_STUB_LIBRARY = 34, CUDA_ERROR_NO_DEVICE = 100,
    CUDA_ERROR_INVALID_IMAGE = 200, CUDA_ERROR_NO_BINARY_FOR_GPU = 209, CUDA_ERROR_UNSUPPORTED_PTX_VERSION = 222,
    CUDA_ERROR_NOT_FOUND = 500, CUDA_ERROR_NOT_READY = 600,
    CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT = 16, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75,
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76, CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY = 83,
    CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS = 89,
    CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN = 97, CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED = 115,
    CU_EVENT_DEFAULT = 0, CU_EVENT_DISABLE_TIMING = 2, CU_STREAM_NON_BLOCKING = 1, CU_STREAM_CAPTURE_MODE_RELAXED = 2,
    CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES = 1, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8,
    CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED = 14,
    CU_LAUNCH_ATTRIBUTE_COOPERATIVE = 2, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION = 4,
    CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION = 6, CU_LAUNCH_ATTRIBUTE_PRIORITY = 8,
    CU_MEMHOSTALLOC_PORTABLE = 1, CU_MEMHOSTALLOC_DEVICEMAP = 2, CU_MEMORYTYPE_HOST = 1, CU_MEMORYTYPE_DEVICE = 2,
    CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES = 3, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD = 4,
    CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT = 5, CU_MEMPOOL_ATTR_USED_MEM_CURRENT = 7,
    CU_MEM_ALLOCATION_TYPE_PINNED = 1, CU_MEM_LOCATION_TYPE_DEVICE = 1, CU_MEM_ATTACH_GLOBAL = 1, CU_MEM_ATTACH_HOST = 2,
    CU_POINTER_ATTRIBUTE_MEMORY_TYPE = 2, CU_POINTER_ATTRIBUTE_IS_MANAGED = 8,
    CU_POINTER_ATTRIBUTE_RANGE_START_ADDR = 11, CU_POINTER_ATTRIBUTE_RANGE_SIZE = 12
}

/// Each attribute that we set has its integers at the start of its 64-byte value.
#[derive(Clone, Copy, Default)]
#[repr(C, align(8))]
pub struct CUlaunchAttribute {
    pub id: u32,
    pub padding: u32,
    pub value: [u32; 3],
    pub rest: [u32; 13],
}

#[repr(C)]
pub struct CUlaunchConfig {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
    pub stream: CUstream,
    pub attributes: *const CUlaunchAttribute,
    pub count: u32,
}

/// The source or the target of `CUDA_MEMCPY2D`. The driver reads the address that goes with the type of memory.
#[repr(C)]
pub struct CopySide {
    pub offsets: [usize; 2],
    pub memory_type: u32,
    pub host: usize,
    pub device: CUdeviceptr,
    pub array: usize,
    pub pitch: usize,
}

#[repr(C)]
pub struct CUDA_MEMCPY2D {
    pub sides: [CopySide; 2],
    pub line_bytes: usize,
    pub lines: usize,
}

#[repr(C, align(8))]
pub struct CUmemPoolProps {
    pub allocation: u32,
    pub handle_types: u32,
    pub location: u32,
    pub ordinal: i32,
    pub reserved: [u8; 72],
}

/// The driver's own name comes first: `libcuda.so` may be the toolkit's stub, which is only for linking.
pub(super) fn library() -> Option<&'static Library> {
    static LIBRARY: OnceLock<Option<Library>> = OnceLock::new();
    let names: &[&str] = if cfg!(windows) { &["nvcuda.dll"] } else { &["libcuda.so.1", "libcuda.so"] };
    // SAFETY: loading the driver runs only its own initialisers.
    LIBRARY.get_or_init(|| names.iter().find_map(|name| unsafe { Library::new(*name) }.ok())).as_ref()
}

/// An entry point that the driver lacks gives `CUDA_ERROR_NOT_FOUND`.
macro_rules! entry_points {
    ($($name:ident($($argument:ident: $type:ty),*);)*) => {$(
        pub unsafe fn $name($($argument: $type),*) -> CUresult {
            static ENTRY: OnceLock<Option<unsafe extern "C" fn($($type),*) -> CUresult>> = OnceLock::new();
            // SAFETY: the signature is that of cuda.h, and the caller keeps to what it says.
            unsafe {
                let entry = ENTRY.get_or_init(|| library()?.get(stringify!($name)).ok().map(|symbol| *symbol));
                entry.map_or(CUDA_ERROR_NOT_FOUND, |entry| entry($($argument),*))
            }
        }
    )*};
}
entry_points! {
    cuInit(flags: u32);
    cuDriverGetVersion(out: *mut i32);
    cuGetErrorString(status: CUresult, out: *mut *const c_char);
    cuDeviceGet(out: *mut CUdevice, ordinal: i32);
    cuDeviceGetAttribute(out: *mut i32, attribute: u32, device: CUdevice);
    cuDeviceGetCount(out: *mut i32);
    cuDeviceGetName(out: *mut c_char, len: i32, device: CUdevice);
    cuDeviceTotalMem_v2(out: *mut usize, device: CUdevice);
    cuDevicePrimaryCtxRetain(out: *mut CUcontext, device: CUdevice);
    cuCtxGetId(context: CUcontext, out: *mut u64);
    cuCtxPushCurrent_v2(context: CUcontext);
    cuCtxPopCurrent_v2(out: *mut CUcontext);
    cuCtxRecordEvent(context: CUcontext, event: CUevent);
    cuCtxSynchronize();
    cuThreadExchangeStreamCaptureMode(mode: *mut u32);
    cuStreamCreateWithPriority(out: *mut CUstream, flags: u32, priority: i32);
    cuStreamDestroy_v2(stream: CUstream);
    cuStreamIsCapturing(stream: CUstream, out: *mut u32);
    cuStreamSynchronize(stream: CUstream);
    cuStreamWaitEvent(stream: CUstream, event: CUevent, flags: u32);
    cuStreamAttachMemAsync(stream: CUstream, start: CUdeviceptr, bytes: usize, flags: u32);
    cuEventCreate(out: *mut CUevent, flags: u32);
    cuEventDestroy_v2(event: CUevent);
    cuEventElapsedTime(out: *mut f32, start: CUevent, end: CUevent);
    cuEventQuery(event: CUevent);
    cuEventRecord(event: CUevent, stream: CUstream);
    cuEventSynchronize(event: CUevent);
    cuMemGetInfo_v2(free: *mut usize, total: *mut usize);
    cuMemAlloc_v2(out: *mut CUdeviceptr, bytes: usize);
    cuMemAllocFromPoolAsync(out: *mut CUdeviceptr, bytes: usize, pool: CUmemoryPool, stream: CUstream);
    cuMemAllocManaged(out: *mut CUdeviceptr, bytes: usize, flags: u32);
    cuMemHostAlloc(out: *mut *mut c_void, bytes: usize, flags: u32);
    cuMemFree_v2(start: CUdeviceptr);
    cuMemFreeAsync(start: CUdeviceptr, stream: CUstream);
    cuMemFreeHost(start: *mut c_void);
    cuMemPoolCreate(out: *mut CUmemoryPool, properties: *const CUmemPoolProps);
    cuMemPoolGetAttribute(pool: CUmemoryPool, attribute: u32, out: *mut c_void);
    cuMemPoolSetAttribute(pool: CUmemoryPool, attribute: u32, value: *mut c_void);
    cuMemPoolTrimTo(pool: CUmemoryPool, bytes: usize);
    cuMemPrefetchAsync(start: CUdeviceptr, bytes: usize, to: CUdevice, stream: CUstream);
    cuPointerGetAttributes(count: u32, attributes: *mut u32, values: *mut *mut c_void, address: CUdeviceptr);
    cuMemcpyHtoDAsync_v2(to: CUdeviceptr, from: *const c_void, bytes: usize, stream: CUstream);
    cuMemcpyDtoHAsync_v2(to: *mut c_void, from: CUdeviceptr, bytes: usize, stream: CUstream);
    cuMemcpyDtoDAsync_v2(to: CUdeviceptr, from: CUdeviceptr, bytes: usize, stream: CUstream);
    cuMemcpy2DAsync_v2(copy: *const CUDA_MEMCPY2D, stream: CUstream);
    cuMemsetD8Async(start: CUdeviceptr, value: u8, bytes: usize, stream: CUstream);
    cuModuleLoadData(out: *mut CUmodule, image: *const c_void);
    cuModuleGetFunction(out: *mut CUfunction, module: CUmodule, name: *const c_char);
    cuFuncGetAttribute(out: *mut i32, attribute: u32, function: CUfunction);
    cuFuncSetAttribute(function: CUfunction, attribute: u32, value: i32);
    cuOccupancyMaxPotentialClusterSize(out: *mut i32, function: CUfunction, launch: *const CUlaunchConfig);
    cuLaunchKernelEx(launch: *const CUlaunchConfig, function: CUfunction, arguments: *mut *mut c_void, extra: *mut *mut c_void);
}
