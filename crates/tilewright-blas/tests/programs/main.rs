//! The library under whole programs: Debian's test suites, which we did not write, and C programs of our own.
//!
//! A program that is not installed is ignored, unless `TILEWRIGHT_REQUIRE_PROGRAMS` is set. `TILEWRIGHT_DEVICE` is
//! passed on, and the summary must then show that device. On a host without the checkout, `TILEWRIGHT_BLAS` names the
//! library and `TILEWRIGHT_PROGRAMS` the folder with Debian's `blas` and `lapack` folders.

#[cfg(all(target_os = "linux", target_pointer_width = "64"))]
#[path = "."]
mod linux {
    pub mod debian;
    pub mod own;
    pub mod passing;
    pub mod run;
}

fn main() -> std::process::ExitCode {
    #[cfg(all(target_os = "linux", target_pointer_width = "64"))]
    let trials =
        linux::debian::trials().into_iter().chain(linux::own::trials()).chain(linux::passing::trials()).collect();
    #[cfg(not(all(target_os = "linux", target_pointer_width = "64")))]
    let trials = Vec::new();
    libtest_mimic::run(&libtest_mimic::Arguments::from_args(), trials).exit_code()
}
