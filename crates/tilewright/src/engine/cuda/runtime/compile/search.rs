//! Finds optional shared libraries in the places where toolkits, conda and pip put them.

use std::env;
use std::path::{Path, PathBuf};

use libloading::Library;

/// A library to look for.
pub struct Wanted {
    /// An environment variable that names the file or its folder. If it is set, nothing else is tried.
    pub variable: &'static str,
    /// File names, the most wanted first.
    pub names: &'static [&'static str],
    /// Folders under Python's `site-packages` where a wheel puts it.
    pub wheel_folders: &'static [&'static str],
}

pub(super) const NVRTC: Wanted = Wanted {
    variable: "TILEWRIGHT_NVRTC",
    names: if cfg!(windows) {
        &["nvrtc64_130_0.dll", "nvrtc64_120_0.dll"]
    } else {
        &["libnvrtc.so.13", "libnvrtc.so.12"]
    },
    wheel_folders: &["nvidia/cu13/lib", "nvidia/cuda_nvrtc/lib", "nvidia/cu13/bin/x86_64", "nvidia/cuda_nvrtc/bin"],
};

impl Wanted {
    /// Paths to try, in order: bare names for the system's loader, then files that exist.
    pub fn candidates(&self) -> impl Iterator<Item = PathBuf> {
        let chosen = path_variable(self.variable);
        let by_loader = self.names.iter().map(PathBuf::from);
        let in_toolkits = toolkit_folders().flat_map(|folder| self.files_in(&folder));
        let wheel_folders = site_packages().flat_map(|site| self.wheel_folders.iter().map(move |name| site.join(name)));
        let searched = by_loader.chain(in_toolkits).chain(wheel_folders.flat_map(|folder| self.files_in(&folder)));
        let searched = chosen.is_none().then_some(searched);
        let chosen = chosen.map(|path| if path.is_dir() { self.files_in(&path) } else { vec![path] });
        chosen.into_iter().flatten().chain(searched.into_iter().flatten())
    }

    fn files_in(&self, folder: &Path) -> Vec<PathBuf> {
        self.names.iter().map(|name| folder.join(name)).filter(|path| path.is_file()).collect()
    }
}

pub(super) fn path_variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

fn toolkit_folders() -> impl Iterator<Item = PathBuf> {
    let named = ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(path_variable);
    let installed = ["/usr/local/cuda", "/opt/cuda"].map(PathBuf::from);
    let roots = named.chain(installed).chain(path_variable("CONDA_PREFIX"));
    roots.flat_map(|root| ["lib64", "lib", "bin", "bin/x64", "Library/bin"].map(|folder| root.join(folder)))
}

/// The package folders of the active environment, the user, and each Python on `PATH`. No Python is run to find them.
fn site_packages() -> impl Iterator<Item = PathBuf> {
    let listed = |name| env::var_os(name).map_or(Vec::new(), |paths| env::split_paths(&paths).collect());
    let active = ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(path_variable);
    let user = env::home_dir().map(|home| home.join(".local"));
    let on_path = listed("PATH").into_iter().flat_map(|bin| match bin.parent() {
        // pyenv's shims stand in for the interpreters that it keeps beside them.
        Some(root) if bin.ends_with("shims") => subfolders(&root.join("versions")),
        parent => parent.map(Path::to_owned).into_iter().collect(),
    });
    // A relative entry would load code from whatever the working directory happens to be.
    let prefixes = active.chain(user).chain(on_path).filter(|prefix| prefix.is_absolute());
    let under_prefixes = prefixes.flat_map(|prefix| {
        let is_python =
            |folder: &PathBuf| folder.file_name().is_some_and(|name| name.to_string_lossy().starts_with("python3"));
        let pythons = subfolders(&prefix.join("lib")).into_iter().filter(is_python).chain([prefix.join("Lib")]);
        pythons.flat_map(|python| [python.join("site-packages"), python.join("dist-packages")])
    });
    listed("PYTHONPATH").into_iter().filter(|folder| folder.is_absolute()).chain(under_prefixes)
}

/// Sorted, so that the same library is found every time.
fn subfolders(folder: &Path) -> Vec<PathBuf> {
    let mut entries: Vec<_> = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    entries.sort();
    entries
}

/// Loads a library. The error is the loader's own explanation.
///
/// # Safety
/// Loading runs the library's initialisers.
pub unsafe fn open(path: &Path) -> Result<Library, String> {
    // SAFETY: the caller's contract.
    unsafe { Library::new(path) }.map_err(explain)
}

/// Looks up a function.
///
/// # Safety
/// `F` must be the function's true pointer type, and must not be called after `library` is dropped.
pub unsafe fn symbol<F: Copy>(library: &Library, name: &str) -> Result<F, String> {
    // SAFETY: the caller's contract.
    unsafe { library.get::<F>(name) }.map(|symbol| *symbol).map_err(explain)
}

fn explain(error: libloading::Error) -> String {
    std::error::Error::source(&error).map_or_else(|| error.to_string(), ToString::to_string)
}

/// The folder of the program or the shared library that this code is part of.
pub fn own_folder() -> Option<PathBuf> {
    let program = std::env::current_exe().ok();
    #[cfg(unix)]
    // SAFETY: the call only fills in the structure, for which zeros are valid, with a name that lasts.
    let library = unsafe {
        use std::os::unix::ffi::OsStrExt;
        let mut info: libc::Dl_info = std::mem::zeroed();
        let is_found = libc::dladdr(own_folder as *const _, &mut info) != 0;
        is_found
            .then(|| PathBuf::from(std::ffi::OsStr::from_bytes(std::ffi::CStr::from_ptr(info.dli_fname).to_bytes())))
    };
    #[cfg(not(unix))]
    let library: Option<PathBuf> = None;
    // The loader knows a program only by the name that it was started with.
    let file = library.filter(|path| path.extension().is_some_and(|extension| extension == "so")).or(program)?;
    Some(file.canonicalize().ok()?.parent()?.into())
}
