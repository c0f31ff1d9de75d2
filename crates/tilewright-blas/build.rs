//! Names the library, and keeps it loaded, since its threads outlive a `dlclose`.

fn main() {
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system == "linux") {
        println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libtilewright_blas.so,-z,nodelete");
    }
}
