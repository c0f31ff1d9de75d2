//! `precompile TARGET FILE` packs every kernel for one target. It is apart from xtask so that xtask builds quickly.

use anyhow::{Result, bail};
use tilewright::internal::{Compiler, Target, precompile, variants};

fn main() -> Result<()> {
    let [target, file] = &std::env::args().skip(1).collect::<Vec<_>>()[..] else {
        bail!("usage: precompile TARGET FILE")
    };
    let target: Target = target.parse()?;
    Ok(std::fs::write(file, precompile(Compiler::get()?, variants(target.architecture), target)?)?)
}
