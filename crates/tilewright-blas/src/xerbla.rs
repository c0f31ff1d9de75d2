//! Reports a bad argument to the program's handler.

use std::ffi::{c_char, c_int, c_void};

/// Octave's handler throws, and R's jumps.
type Handler = unsafe extern "C-unwind" fn(*const c_char, *const c_int, usize);

// A weak reference makes the linker export a program's own handler. A definition would hide those of other libraries.
std::arch::global_asm!(
    ".weak xerbla_",
    ".pushsection .data.rel.ro.tilewright_xerbla, \"aw\"",
    ".balign 8",
    ".globl tilewright_xerbla",
    ".hidden tilewright_xerbla",
    "tilewright_xerbla: .quad xerbla_",
    ".popsection",
);

unsafe extern "C" {
    safe static tilewright_xerbla: Option<Handler>;
}

/// The handler may never return, so the caller must hold nothing that needs dropping.
pub fn bad_argument(routine: &'static str, position: c_int) {
    // SAFETY: whatever has this name has this type, and takes a name that is padded to its length.
    unsafe {
        let loaded_later = || {
            std::mem::transmute::<*mut c_void, Option<Handler>>(libc::dlsym(libc::RTLD_DEFAULT, c"xerbla_".as_ptr()))
        };
        let Some(handler) = tilewright_xerbla.or_else(loaded_later) else {
            return crate::report(&format!("tilewright: argument {position} of {routine} has an illegal value\n"));
        };
        // A handler in C may look for a terminator instead.
        let mut name = *b"      \0";
        name.iter_mut().zip(routine.bytes()).for_each(|(letter, given)| *letter = given.to_ascii_uppercase());
        handler(name.as_ptr().cast(), &position, name.len() - 1);
    }
}
