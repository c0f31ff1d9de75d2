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
    (tmp_path / "mypy.ini").write_text(
        "[mypy]\n[mypy-torch.*]\nfollow_imports = skip\nfollow_imports_for_stubs = True\nignore_missing_imports = True"
    )
    options = ("--allowlist", tmp_path / "allowed", "--mypy-config-file", tmp_path / "mypy.ini")
    run("-m", "mypy.stubtest", "tilewright._native", *options, MYPY_CACHE_DIR=str(tmp_path))


def test_importing_the_package_imports_no_other_library():
    script = "import sys, tilewright as tw; tw.det([[1.0]]); print({'torch', 'scipy', 'pandas'} & set(sys.modules))"
    assert run("-c", script).strip() == "set()"


@pytest.mark.parametrize("name", [name for name in ["__name__", *tw.__all__] if not name.startswith("LinAlg")])
def test_each_docstring_has_an_example_that_runs(name):
    text = inspect.getdoc(tw if name == "__name__" else getattr(tw, name))
    outcome = doctest.DocTestRunner().run(doctest.DocTestParser().get_doctest(text, {"tw": tw, "np": np}, name, "", 0))
    assert outcome.failed == 0
    assert outcome.attempted > 0


def test_the_names_are_those_of_the_snapshot():
    members = {name: getattr(tw, name) for name in tw.__all__}
    found = "".join(f"{name}{inspect.signature(it) if inspect.isroutine(it) else ''}\n" for name, it in members.items())
    snapshot = HERE.parents[2] / "api/python.txt"
    if "UPDATE_EXPECT" in os.environ:
        snapshot.write_text(found)
    assert found == snapshot.read_text()


linux = pytest.mark.skipif(sys.platform != "linux", reason="it uses Linux's limits and signals")


@linux
def test_a_fork_during_the_first_call():
    script = """
import os, signal, sys, threading, time, numpy as np, tilewright as tw
a = np.ones((200, 200))
threading.Thread(target=tw.matmul, args=(a, a)).start()
time.sleep(float(sys.argv[1]))
if os.fork() == 0:
    signal.alarm(20)
    os._exit(int(tw.matmul(a, a)[0, 0] != 200))
assert os.wait()[1] == 0
"""
    for delay in (0, 1e-4, 3e-4, 1e-3):
        run("-c", script, str(delay), TILEWRIGHT_DEVICE="cpu")


@linux
def test_too_little_memory_is_an_error_and_no_abort():
    script = """
import resource, numpy as np, tilewright as tw
a = np.tile(np.eye(2), (3_000_000, 1, 1))
tw.inv(a[:100_000], device="cpu")
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
for spare in (20, 60, 100, 150, 200, 300, 2000):
    resource.setrlimit(resource.RLIMIT_AS, (used + (spare << 20), resource.RLIM_INFINITY))
    try:
        print(tw.inv(a, device="cpu")[-1, 1, 1])
    except MemoryError:
        print("refused")
"""
    outcomes = run("-c", script).split()
    assert (outcomes[0], outcomes[-1]) == ("refused", "1.0")


def test_one_thread_does_the_work_if_no_other_can_start():
    script = "import numpy as np, tilewright as tw; print(tw.det(np.eye(700), device='cpu'))"
    assert run("-c", script, RUST_MIN_STACK=str(1 << 50)).split() == ["1.0"]


@linux
def test_our_threads_take_no_signals():
    script = """
import os, signal, time, numpy as np, tilewright as tw
tw.det(np.eye(700), device="cpu")
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
os.kill(os.getpid(), signal.SIGTERM)
time.sleep(0.1)
print(signal.sigwait([signal.SIGTERM]).name)
"""
    assert run("-c", script, OPENBLAS_NUM_THREADS="1").split() == ["SIGTERM"]
