//! The `tilewright` binary.

fn main() -> std::process::ExitCode {
    tilewright_cli::run(std::env::args_os()).into()
}
