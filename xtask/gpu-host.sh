#!/usr/bin/env bash
# Runs the bundle on a GPU host: run.sh [test] [memcheck] [racecheck] [soak] [bench]. With no argument it does all.
# TILEWRIGHT_MATRICES names the folder of real matrices, and LIMIT the seconds that each step may take.
set -uo pipefail
here=$(cd "$(dirname "$0")" && pwd)
export TILEWRIGHT_REQUIRE_GPU=1 TILEWRIGHT_BINARY=$here/tilewright
status=0

step() {
    echo "== $*"
    timeout "${LIMIT:-540}" "$@" || status=1
}

gpu_groups() {
    "$here/conformance" --list --skip huge "$@" | grep -o '^cuda:[^:]*::[^:]*::' | sort -u
}

# Running out of memory is an API error on purpose.
sanitizer=(compute-sanitizer --error-exitcode 1 --report-api-errors no --tool)

# racecheck is a hundred times slower, so it gets the smaller checks that between them reach every kernel.
race_checks=(
    hopper::gemm::{tile_edges,random_shapes}::f{32,64} portable::gemm::tile_edges::f64
    hopper::accuracy::more_and_more hopper::doubt::batches hopper::panels::zero_columns::f{32,64} portable::panels::ties::f64
    hopper::lu::without_pivoting::f64 hopper::lu_batch::irregular_members::f64 hopper::stencil::taps::f32
    hopper::{cholesky,qr}::batches::f64 hopper::rolling::random_shapes::f32
    hopper::grid::{random_footprints::f32,heat} ampere::doubt::batches ampere::gemm::tile_edges::f64 {ampere,hopper}::residues::updates
)

step "$here/tilewright" info
for task in ${*:-test memcheck racecheck soak bench}; do
    case $task in
    test)
        step "$here/conformance" cuda:
        step "$here/conformance" cpu/avx512 # the one CPU tier that CI may lack
        step "$here/on_devices"
        TILEWRIGHT_BLAS=$here/libtilewright_blas.so TILEWRIGHT_DEVICE=cuda step "$here/programs" --test-threads 1
        ;;
    memcheck)
        groups=$(comm -23 <(gpu_groups) <(gpu_groups --ignored))
        [[ $groups ]] || { echo "found no GPU checks" >&2; status=1; }
        # A process for each group of checks is several times as fast as one process with many threads.
        step xargs -P 9 -I GROUP "${sanitizer[@]}" memcheck "$here/tilewright" selftest GROUP <<<"$groups"
        step "${sanitizer[@]}" memcheck "$here/tilewright" bench classic --quick --samples 1 --device cuda
        ;;
    racecheck)
        step xargs -P "$(nproc)" -I CHECK "${sanitizer[@]}" racecheck "$here/tilewright" selftest cuda:0/CHECK \
            < <(printf '%s\n' "${race_checks[@]}")
        for flags in "window --len 40000 --widths 4,12,100,9000 --dtype f32,i64" \
            "window --len 9000 --series 3 --widths 100,2500 --dtype f64" "lu --sizes 40 --batch 300 --dtype f64" \
            "classic --sizes 67x45x93 --iterations 1 --len 5000 -k 1100 --repetitions 1 -n 40 --block 8"; do
            TILEWRIGHT_CUBLAS=none TILEWRIGHT_CUSOLVER=none \
                step "${sanitizer[@]}" racecheck "$here/tilewright" bench $flags --samples 1 --sample-time 0 --device cuda
        done
        ;;
    soak)
        TILEWRIGHT_SOAK_SECONDS=120 step "$here/soak" --nocapture
        ;;
    bench)
        "$here/figures.sh" "$here/tilewright" products lu complex factorisations windows grids tiers host classic || status=1
        ;;
    *)
        echo "unknown task: $task" >&2
        exit 2
        ;;
    esac
done
exit $status
