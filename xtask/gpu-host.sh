#!/usr/bin/env bash
# Runs the bundle on a GPU host: run.sh [test] [memcheck] [racecheck] [bench]. With no argument it does all four.
# TILEWRIGHT_MATRICES names the folder of real matrices, and SANITIZE the checks to run under the sanitizer.
set -uo pipefail
here=$(cd "$(dirname "$0")" && pwd)
export TILEWRIGHT_REQUIRE_GPU=1 TILEWRIGHT_BINARY=$here/tilewright
status=0

step() {
    echo "== $*"
    timeout "${LIMIT:-540}" "$@" || status=1
}

sanitize() {
    local tool=$1
    shift
    # The 9 GB results add nothing here. Running out of memory is an API error on purpose.
    step compute-sanitizer --tool "$tool" --error-exitcode 1 --report-api-errors no \
        "$here/conformance" --quiet --skip cpu/ --skip huge "$@"
}

step "$here/tilewright" info
for task in ${*:-test memcheck racecheck bench}; do
    case $task in
    test)
        step "$here/conformance" --quiet
        step "$here/on_devices" --quiet
        ;;
    memcheck | racecheck) sanitize "$task" ${SANITIZE:-} ;;
    bench)
        for workload in gemm lu window; do
            step "$here/tilewright" bench "$workload" --device cuda
        done
        ;;
    *)
        echo "unknown task: $task" >&2
        exit 2
        ;;
    esac
done
exit $status
