"""Forks again and again while another thread computes on the device that is named. Fails unless each child works."""

import os
import signal
import sys
import threading
import warnings

import numpy as np
import pytest

import tilewright as tw

device, a, is_done = sys.argv[1], np.ones((300, 300)), threading.Event()


def multiply(device):
    assert (tw.matmul(a, a, device=device) == len(a)).all()


def keep_busy():
    while not is_done.is_set():
        multiply("cpu")
        tw.matmul(a[:9], a[:, :9], device=device)


def in_child(depth):
    signal.alarm(30)
    multiply("auto")
    assert len(os.listdir("/proc/self/task")) > 3
    if device == "cuda":
        with pytest.raises(RuntimeError, match=r"forked.*spawn"):
            multiply(device)
    if depth > 0:
        fork(depth - 1)


def fork(depth):
    if child := os.fork():
        assert os.waitpid(child, 0)[1] == 0
        return
    try:
        in_child(depth)
        os._exit(0)
    finally:
        sys.excepthook(*sys.exc_info())
        os._exit(1)


warnings.simplefilter("ignore", DeprecationWarning)
multiply("cpu")
multiply(device)
worker = threading.Thread(target=keep_busy)
worker.start()
try:
    for _ in range(15):
        fork(depth=1)
finally:
    is_done.set()
    worker.join()
multiply(device)
