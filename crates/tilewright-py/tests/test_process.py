"""The package among threads, forks, other programs and a type checker."""

import doctest
import inspect
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from conftest import need_gpu

import tilewright as tw

HERE = Path(__file__).parent


def run(*arguments, status=0, **variables):
    finished = subprocess.run(
        [sys.executable, *arguments],
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=150,
        check=False,
    )
    assert finished.returncode == status, finished.stdout + finished.stderr
    return finished.stdout + finished.stderr


def test_the_gil_is_released():
    a, times = np.ones((2500, 2500)), []

    def multiply():
        times.append(time.perf_counter())
        tw.matmul(a, a, device="cpu")
        times.append(time.perf_counter())

    worker, ticks = threading.Thread(target=multiply), []
    worker.start()
    while worker.is_alive():
        ticks.append(time.perf_counter())
        time.sleep(0.0005)
    quarter = (times[1] - times[0]) / 4
    assert any(times[0] + quarter < tick < times[1] - quarter for tick in ticks)


@pytest.mark.skipif(sys.platform != "linux", reason="it counts threads in /proc")
@pytest.mark.parametrize("threads", [{"RAYON_NUM_THREADS": "3"}, {"TILEWRIGHT_THREADS": "3"}])
def test_a_forked_child_computes_on_threads_of_its_own(threads):
    run(HERE / "forking.py", "cpu", **threads)


def test_a_child_of_a_cuda_user_is_told_and_auto_goes_on():
    need_gpu("numpy")
    run(HERE / "forking.py", "cuda", RAYON_NUM_THREADS="3")


@pytest.fixture
def stand_in(tmp_path):
    if "TILEWRIGHT_STAND_IN" not in os.environ:
        pytest.skip("`cargo xtask test` builds the stand-in driver")
    driver = tmp_path / "libcuda.so.1"
    driver.symlink_to(os.environ["TILEWRIGHT_STAND_IN"])
    return {"LD_LIBRARY_PATH": str(tmp_path), "TILEWRIGHT_NVRTC": str(driver), "TILEWRIGHT_CACHE": str(tmp_path)}


def test_a_fork_on_the_stand_in_driver(stand_in):
    run(HERE / "forking.py", "cuda", RAYON_NUM_THREADS="3", **stand_in)


def test_dlpack_on_the_stand_in_driver(stand_in):
    run(HERE / "bare_dlpack.py", **stand_in)


def test_the_dask_example():
    pytest.importorskip("distributed")
    assert "2 workers" in run(HERE.parent / "examples/dask_blocks.py")


def test_the_command_line():
    assert "0 failed" in run("-m", "tilewright", "selftest", "small_examples", "--device", "cpu")
    assert "no-such.csv" in run("-m", "tilewright", "inv", "no-such.csv", status=1)
    assert tw.__version__ in run("-m", "tilewright", "--version")


def test_the_stubs_match_the_module(tmp_path):
    pytest.importorskip("mypy")
    (tmp_path / "allowed").write_text("tilewright._native.__all__")
    run("-m", "mypy.stubtest", "tilewright", "--allowlist", tmp_path / "allowed", MYPY_CACHE_DIR=str(tmp_path))


def test_docstrings():
    assert [name for name in tw.__all__ if not getattr(tw, name).__doc__] == []
    assert doctest.testmod(tw) == (0, 3)


def test_the_names_are_those_of_the_snapshot():
    members = {name: getattr(tw, name) for name in tw.__all__}
    found = "".join(f"{name}{inspect.signature(it) if inspect.isroutine(it) else ''}\n" for name, it in members.items())
    snapshot = HERE.parents[2] / "api/python.txt"
    if "UPDATE_EXPECT" in os.environ:
        snapshot.write_text(found)
    assert found == snapshot.read_text()
