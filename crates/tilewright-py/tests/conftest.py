"""Each test that takes `lib` runs on NumPy arrays on each device, and on each library's CUDA arrays."""

import functools
import importlib
import os
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pytest

import tilewright as tw

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
os.environ.setdefault("JAX_ENABLE_X64", "true")


@dataclass
class Library:
    name: str
    device: str | None
    put: Callable
    fetch: Callable

    def get(self, result):
        """Also checks that the result is of this library."""
        assert isinstance(result, np.generic | type(self.put(np.zeros(1))))
        return np.asarray(self.fetch(result))

    def call(self, function, *arguments, **options):
        arguments = [self.put(each) if isinstance(each, np.ndarray) else each for each in arguments]
        result = function(*arguments, device=self.device, **options)
        return [self.get(each) for each in result] if isinstance(result, tuple) else self.get(result)


@functools.cache
def why_no_gpu():
    try:
        tw.release_memory("cuda")
    except RuntimeError as error:
        return str(error)


def need_gpu(module):
    """Skips the test if there is no GPU or no such library, unless TILEWRIGHT_REQUIRE_GPU is set."""
    if os.environ.get("TILEWRIGHT_REQUIRE_GPU"):
        return importlib.import_module(module)
    if why_no_gpu():
        pytest.skip(why_no_gpu())
    return pytest.importorskip(module)


def need_torch():
    """PyTorch, with or without a GPU. CI sets TILEWRIGHT_REQUIRE_TORCH."""
    if os.environ.get("TILEWRIGHT_REQUIRE_TORCH") or os.environ.get("TILEWRIGHT_REQUIRE_GPU"):
        return importlib.import_module("torch")
    return pytest.importorskip("torch")


@pytest.fixture(params=["cpu", "cuda"])
def tensor_device(request):
    need_torch() if request.param == "cpu" else need_gpu("torch")
    return request.param


def library(name):
    if name == "cpu":
        return Library(name, name, np.array, np.asarray)
    module = need_gpu("numpy" if name == "cuda" else name)
    match name:
        case "cuda":
            return Library(name, name, np.array, np.asarray)
        case "torch":
            return Library(name, None, lambda array: module.tensor(np.array(array), device="cuda"), lambda t: t.cpu())
        case "cupy":
            return Library(name, None, module.array, module.asnumpy)
        case "jax":
            return Library(name, None, module.device_put, np.asarray)


@pytest.fixture(params=["cpu", "cuda", "torch", "cupy", "jax"])
def lib(request):
    return library(request.param)


@pytest.fixture(params=["cpu", "cuda", "torch", "cupy"])
def mutable_lib(request):
    return library(request.param)


@pytest.fixture(params=["torch", "cupy", "jax"])
def cuda_lib(request):
    return library(request.param)


@pytest.fixture
def random():
    return np.random.default_rng(9)
