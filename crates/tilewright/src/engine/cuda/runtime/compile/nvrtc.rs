//! The few NVRTC calls that we need, from a library that is loaded at run time.

use std::ffi::{CString, c_char, c_int, c_void};
use std::path::{Path, PathBuf};

use libloading::Library;

use super::{Compiled, Source, search};
use crate::{Error, Result};

type Program = *mut c_void;
type Strings = *const *const c_char;

/// The two calls that fetch one of a program's outputs.
#[derive(Clone, Copy)]
struct Output {
    size: unsafe extern "C" fn(Program, *mut usize) -> c_int,
    read: unsafe extern "C" fn(Program, *mut u8) -> c_int,
}

pub(super) struct Nvrtc {
    pub path: PathBuf,
    pub version: (u32, u32),
    pub architectures: Vec<u32>,
    create: unsafe extern "C" fn(*mut Program, *const c_char, *const c_char, c_int, Strings, Strings) -> c_int,
    compile: unsafe extern "C" fn(Program, c_int, Strings) -> c_int,
    destroy: unsafe extern "C" fn(*mut Program) -> c_int,
    log: Output,
    cubin: Output,
    ptx: Output,
    _libraries: Vec<Library>,
}

impl Nvrtc {
    pub fn load(path: &Path) -> Result<Self, String> {
        // SAFETY: the file is one that the user or the system installed as NVRTC, and each signature is from nvrtc.h.
        unsafe {
            let library = search::open(path)?;
            let (mut major, mut minor, mut count) = (0, 0, 0);
            search::symbol::<unsafe extern "C" fn(*mut u32, *mut u32) -> c_int>(&library, "nvrtcVersion")?(
                &mut major, &mut minor,
            );
            search::symbol::<unsafe extern "C" fn(*mut u32) -> c_int>(&library, "nvrtcGetNumSupportedArchs")?(
                &mut count,
            );
            let mut architectures = vec![0; count as usize];
            search::symbol::<unsafe extern "C" fn(*mut u32) -> c_int>(&library, "nvrtcGetSupportedArchs")?(
                architectures.as_mut_ptr(),
            );

            // NVRTC opens its builtins by bare name, which fails outside the loader's path unless they are loaded.
            let builtins = if cfg!(windows) {
                format!("nvrtc-builtins64_{major}{minor}.dll")
            } else {
                format!("libnvrtc-builtins.so.{major}.{minor}")
            };
            let builtins = search::open(&path.with_file_name(builtins)).ok();
            let output = |name: &str| -> Result<Output, String> {
                let size = search::symbol(&library, &format!("nvrtcGet{name}Size"))?;
                Ok(Output { size, read: search::symbol(&library, &format!("nvrtcGet{name}"))? })
            };
            Ok(Self {
                path: path.to_owned(),
                version: (major, minor),
                architectures,
                create: search::symbol(&library, "nvrtcCreateProgram")?,
                compile: search::symbol(&library, "nvrtcCompileProgram")?,
                destroy: search::symbol(&library, "nvrtcDestroyProgram")?,
                log: output("ProgramLog")?,
                cubin: output("CUBIN")?,
                ptx: output("PTX")?,
                _libraries: builtins.into_iter().chain([library]).collect(),
            })
        }
    }

    pub fn compile(&self, source: &Source, options: &[String]) -> Result<Compiled> {
        let main = CStrings::new([source.text, source.name]);
        let texts = CStrings::new(source.all_headers().map(|header| header.text));
        let names = CStrings::new(source.all_headers().map(|header| header.name));
        let options = CStrings::new(options.iter().map(String::as_str));
        let mut program = std::ptr::null_mut();
        // SAFETY: all strings outlive the calls, and the program is destroyed once, after its last use.
        let (status, log, image) = unsafe {
            let (text, name, headers) = (main.pointers[0], main.pointers[1], names.pointers.len() as c_int);
            if (self.create)(&mut program, text, name, headers, texts.pointers.as_ptr(), names.pointers.as_ptr()) != 0 {
                return Err(Error::Cuda(format!("NVRTC could not start on {}", source.name)));
            }
            let status = (self.compile)(program, options.pointers.len() as c_int, options.pointers.as_ptr());
            let (log, cubin) = (fetch(program, self.log), fetch(program, self.cubin));
            let image = if cubin.is_empty() { fetch(program, self.ptx) } else { cubin };
            (self.destroy)(&mut program);
            (status, log, image)
        };
        let log = String::from_utf8_lossy(&log).trim_end_matches(['\0', '\n']).to_owned();
        if status != 0 || image.is_empty() {
            return Err(Error::Cuda(format!("NVRTC could not compile {} (status {status}): {log}", source.name)));
        }
        Ok(Compiled { image, log })
    }
}

/// The output's bytes, or none if the program does not have it.
///
/// # Safety
/// `program` must be live.
unsafe fn fetch(program: Program, output: Output) -> Vec<u8> {
    let mut size = 0;
    // SAFETY: the buffer has the size that NVRTC asked for.
    unsafe {
        (output.size)(program, &mut size);
        let mut bytes = vec![0; size];
        if size > 0 && (output.read)(program, bytes.as_mut_ptr()) == 0 { bytes } else { Vec::new() }
    }
}

/// An array of C strings.
struct CStrings {
    pointers: Vec<*const c_char>,
    _strings: Vec<CString>,
}

impl CStrings {
    fn new<'a>(strings: impl IntoIterator<Item = &'a str>) -> Self {
        let strings: Vec<_> = strings.into_iter().map(|text| CString::new(text).expect("no NUL in a source")).collect();
        Self { pointers: strings.iter().map(|text| text.as_ptr()).collect(), _strings: strings }
    }
}
