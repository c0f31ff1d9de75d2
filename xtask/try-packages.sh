#!/usr/bin/env bash
# Installs tilewright in each way that the README gives, outside the checkout, and solves a system with each.
# Each command and each Python package also runs a recipe.
# Run `cargo xtask package` first. The installs from git take the last commit.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
dist=$checkout/target/dist
cd "$(mktemp -d)"
trap 'rm -rf "$PWD"' EXIT
export CARGO_TARGET_DIR=$PWD/target
printf '2,0\n0,4\n' >a.csv
printf '2\n8\n' >b.csv

check() {
    local name=$1 found
    found=$("${@:2}" | tr -cd '0-9. \n' | xargs)
    [[ $found =~ ^1(\.0?)?\ 2(\.0?)?$ ]] || { echo "$name gave: $found" >&2; exit 1; }
    echo "ok  $name"
}

# The code under a heading of the recipes. It fails if there is none.
recipe() {
    awk -v heading="$1" '/^```/ { in_code = !in_code; next } /^#/ && !in_code { is_wanted = $0 ~ heading } in_code && is_wanted' \
        "$checkout/docs/recipes.md" | grep .
}
python_recipe=$(recipe '^# ' && recipe 'least-squares')
shell_recipe=$(recipe 'Rolling volatility')

try_command() {
    check "$1" "$2/tilewright" solve a.csv b.csv
    PATH=$PWD/$2:$PATH sh -ec "$shell_recipe"
}

try_python() {
    python3 -m venv --clear venv
    venv/bin/pip install --quiet "$2"
    check "$1" venv/bin/python -c 'import tilewright as tw; print(tw.solve([[2, 0], [0, 4]], [2, 8]))'
    venv/bin/python -c "$python_recipe"
    try_command "$1, its command" venv/bin
    venv/bin/tilewright run --summary -- venv/bin/python -c 'import numpy; numpy.linalg.inv([[2.0]])' 2>&1 | grep gesv_
}

try_python "pip install of the wheel" "$(echo "$dist"/*.whl)"

mkdir archive
tar -xf "$dist"/*.tar.gz -C archive --strip-components 1
try_command "the archive" archive/bin
archive/bin/tilewright run --summary -- true 2>&1 | grep "no call was caught"
(cd archive && cc -O2 -I include examples/solve.c -L lib -ltilewright_blas -Wl,-rpath,"$PWD/lib" -o solve && ./solve)

mkdir packaged
tar -xf "$dist"/tilewright-[0-9]*.crate -C packaged --strip-components 1
cargo new --quiet --vcs none user
cargo add --quiet --manifest-path user/Cargo.toml --path packaged
cat >user/src/main.rs <<'RUST'
fn main() -> tilewright::Result<()> {
    let a = tilewright::MatRef::row_major(&[2.0, 0.0, 0.0, 4.0], 2, 2)?;
    println!("{:?}", tilewright::Device::auto().lu(a)?.solve(&[2.0, 8.0])?.as_slice());
    Ok(())
}
RUST
check "a crate that depends on the packaged one" cargo run --quiet --manifest-path user/Cargo.toml

cargo install --quiet --locked --root . --git "file://$checkout" tilewright-cli
try_command "cargo install from git" bin

try_python "pip install from git" "git+file://$checkout"
