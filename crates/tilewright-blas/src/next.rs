//! The library that would have taken a call if this one were not loaded.

use std::ffi::{CStr, CString, c_char, c_int, c_void};

use crate::arguments::Integers;

/// A symbol of each of OpenBLAS, MKL, BLIS, FlexiBLAS, ATLAS, and Arm's and NVIDIA's libraries for CPUs.
const TUNED: [&CStr; 9] = [
    c"openblas_get_config",
    c"openblas_get_config64_",
    c"mkl_get_version",
    c"MKL_Get_Version",
    c"bli_info_get_version_str",
    c"flexiblas_get_version",
    c"ATL_buildinfo",
    c"armplversion",
    c"nvpl_blas_get_version",
];

/// Another library's routine.
#[derive(Clone, Copy)]
pub struct Next {
    pub address: usize,
    /// The size of its integers, which those of its callers then have.
    pub integers: Integers,
    /// Whether it has vector kernels and threads of its own, unlike the reference.
    pub is_tuned: bool,
}

/// The path and the base address of the library that holds `address`.
fn library_of(address: *const c_void) -> Option<(*const c_char, *mut c_void)> {
    // SAFETY: the call only fills in the structure, for which zeros are valid.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(address, &mut info) != 0).then_some((info.dli_fname, info.dli_fbase))
    }
}

/// Looks in a loaded library and in those that it needs. The library then stays loaded.
unsafe fn symbol_in(path: *const c_char, name: &CStr) -> Option<*mut c_void> {
    // SAFETY: both are strings, and nothing new is loaded.
    unsafe {
        let handle = libc::dlopen(path, libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        let symbol = (!handle.is_null()).then(|| libc::dlsym(handle, name.as_ptr()))?;
        if symbol.is_null() {
            libc::dlclose(handle);
        }
        (!symbol.is_null()).then_some(symbol)
    }
}

fn loaded_libraries() -> Vec<CString> {
    unsafe extern "C" fn note(info: *mut libc::dl_phdr_info, _: usize, paths: *mut c_void) -> c_int {
        // SAFETY: the loader passes a library's description, and the vector below.
        unsafe { (*paths.cast::<Vec<CString>>()).push(CStr::from_ptr((*info).dlpi_name).into()) };
        0
    }
    let mut paths = Vec::new();
    // SAFETY: the callback uses the vector only during the call.
    unsafe { libc::dl_iterate_phdr(Some(note), (&raw mut paths).cast()) };
    paths
}

/// Asks `idamax` for the largest of n values, where n is 1 in 32 bits and negative in 64.
unsafe fn has_wide_integers(routine: *mut c_void) -> Option<bool> {
    type Idamax = unsafe extern "C" fn(&[i32; 2], &f64, &i64) -> c_int;
    // SAFETY: the symbol has the reference's contract, and reads at most one value either way.
    unsafe {
        let idamax = symbol_in(library_of(routine)?.0, c"idamax_")?;
        Some(std::mem::transmute::<*mut c_void, Idamax>(idamax)(&[1, -1], &1.0, &1) == 0)
    }
}

impl Next {
    /// Python and R load their BLAS privately, where the loader's own search does not look.
    pub fn find(name: &str, prefix: &str, integers: Integers) -> Option<Self> {
        let (name, own) = (CString::new(name).ok()?, library_of(library_of as *const c_void)?.1);
        let is_other = |&symbol: &*mut c_void| library_of(symbol).is_some_and(|(_, base)| base != own);
        // SAFETY: the names are strings.
        unsafe {
            let private =
                || loaded_libraries().iter().find_map(|path| symbol_in(path.as_ptr(), &name).filter(is_other));
            let routine = Some(libc::dlsym(libc::RTLD_NEXT, name.as_ptr())).filter(is_other).or_else(private)?;
            let is_wide = integers == Integers::Wide || (prefix.is_empty() && has_wide_integers(routine) == Some(true));
            let (library, _) = library_of(routine)?;
            // A library that holds much else, as PyTorch's does, may not say what its BLAS is. The reference has a file of its own.
            let file = CStr::from_ptr(library).to_string_lossy().rsplit('/').next().unwrap_or_default().to_lowercase();
            let is_plain = ["libblas", "libcblas", "liblapack", "librblas", "librlapack"]
                .iter()
                .any(|name| file.starts_with(name));
            let is_tuned = !is_plain || TUNED.iter().any(|name| symbol_in(library, name).is_some());
            Some(Self {
                address: routine as usize,
                integers: if is_wide { Integers::Wide } else { Integers::Narrow },
                is_tuned,
            })
        }
    }
}
