//! NVRTC's entry points. A program's image is the list of its options, from which the kernels learn their types.

use std::ffi::{CStr, c_char};

macro_rules! entry_points {
    ($(fn $name:ident($($argument:ident: $type:ty),*) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        #[allow(unused_unsafe, reason = "some have no raw pointer")]
        unsafe extern "C" fn $name($($argument: $type),*) -> i32 {
            // SAFETY: the caller keeps to nvrtc.h.
            unsafe { $body };
            0
        }
    )*};
}

entry_points! {
    fn nvrtcVersion(major: &mut u32, minor: &mut u32) { (*major, *minor) = (12, 1) }
    fn nvrtcGetNumSupportedArchs(count: &mut u32) { *count = 1 }
    fn nvrtcGetSupportedArchs(all: &mut u32) { *all = 80 }
    fn nvrtcCreateProgram(program: &mut *mut String) { *program = Box::into_raw(Box::default()) }
    fn nvrtcDestroyProgram(program: &mut *mut String) { drop(Box::from_raw(*program)) }
    fn nvrtcCompileProgram(program: &mut String, count: i32, options: *const *const c_char) {
        for index in 0..count as usize {
            *program += &(CStr::from_ptr(*options.add(index)).to_string_lossy() + " ");
        }
        program.push('\0')
    }
    fn nvrtcGetCUBINSize(program: &String, size: &mut usize) { *size = program.len() }
    fn nvrtcGetCUBIN(program: &String, image: *mut u8) { image.copy_from(program.as_ptr(), program.len()) }
    fn nvrtcGetPTXSize(_program: usize, size: &mut usize) { *size = 0 }
    fn nvrtcGetPTX() {}
    fn nvrtcGetProgramLogSize(_program: usize, size: &mut usize) { *size = 0 }
    fn nvrtcGetProgramLog() {}
}
