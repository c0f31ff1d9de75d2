"""A CUDA array of an unknown library, made from nothing but the driver. The stand-in runs its streams in any order."""

import ctypes as c
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilewright as tw

NEW_CAPSULE = c.PYFUNCTYPE(c.py_object, c.c_void_p, c.c_char_p, c.c_void_p)(("PyCapsule_New", c.pythonapi))
OPEN_CAPSULE = c.PYFUNCTYPE(c.c_void_p, c.py_object, c.c_char_p)(("PyCapsule_GetPointer", c.pythonapi))
NAME = b"dltensor"


class Tensor(c.Structure):
    _fields_ = (
        ("data", c.c_size_t),
        ("device", c.c_int32 * 2),
        ("ndim", c.c_int32),
        ("dtype", c.c_uint8 * 4),
        ("shape", c.POINTER(c.c_int64)),
        ("strides", c.POINTER(c.c_int64)),
        ("offset_context_and_deleter", c.c_size_t * 3),
    )


def driver(name, *arguments):
    assert getattr(c.CDLL("libcuda.so.1"), name)(*map(c.c_size_t, arguments)) == 0


def create(name, *arguments):
    handle = c.c_size_t()
    driver(name, c.addressof(handle), *arguments)
    return handle.value


class Array:
    """Its upload is only queued."""

    def __init__(self, values):
        self.values, self.stream = values, create("cuStreamCreateWithPriority", 1, 0)
        shape = (c.c_int64 * values.ndim)(*values.shape)
        self.tensor = Tensor(create("cuMemAlloc_v2", values.nbytes), (2, 0), values.ndim, (2, 64, 1, 0), shape)
        driver("cuMemcpyHtoDAsync_v2", self.tensor.data, values.ctypes.data, values.nbytes, self.stream)

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, *, stream, **_):
        event = create("cuEventCreate", 0)
        driver("cuEventRecord", event, self.stream)
        driver("cuStreamWaitEvent", stream, event, 0)
        return NEW_CAPSULE(c.addressof(self.tensor), NAME, None)


def start_download(array, stream):
    capsule = array.__dlpack__(stream=stream)
    tensor = Tensor.from_address(OPEN_CAPSULE(capsule, NAME))
    values = np.empty(tensor.shape[: tensor.ndim])
    driver("cuMemcpyDtoHAsync_v2", values.ctypes.data, tensor.data, values.nbytes, stream)
    return values


tw.release_memory("cuda")
driver("cuCtxPushCurrent_v2", create("cuDevicePrimaryCtxRetain", 0))
# The handles 1 and 2 have meanings of their own.
stream = [create("cuStreamCreateWithPriority", 1, 0) for _ in range(2)][-1]
for seed in range(20):
    a, b = np.random.default_rng(seed).integers(-9, 9, (2, 40, 40)).astype("f8")
    left, right, out = Array(a), Array(b), Array(b.copy())
    # Each result is let go of before its download has happened.
    products, sums = start_download(tw.matmul(left, b), stream), start_download(tw.window_sum(right, 40), stream)
    updated = start_download(tw.gemm(1, left, right, 2, out), stream)
    driver("cuMemFree_v2", left.tensor.data)
    driver("cuStreamSynchronize", stream)
    assert_array_equal(products, a @ b)
    assert_array_equal(sums, b.sum(1, keepdims=True))
    assert_array_equal(updated, a @ b + 2 * b)

with pytest.raises(ValueError, match="on cuda:0, but the device is `cpu`"):
    tw.det(right, device="cpu")
with pytest.raises(ValueError, match="on the operands' GPU"):
    tw.matmul(right, right, a)


class TorchLike(Array):
    """It tells its stream as CuPy does, and allocates as PyTorch does."""

    __module__ = "cupy"

    def new_empty_strided(self, shape, _strides):
        return TorchLike(np.zeros(shape))

    def data_ptr(self):
        self.__dlpack__(stream=stream)
        return self.tensor.data


def allocate(size, _ordinal, current):
    assert current == stream
    lent.append(create("cuMemAlloc_v2", size))
    return lent[-1]


lent, returned = [], []
sys.modules["cupy"] = sys.modules["torch"] = SimpleNamespace()
sys.modules["cupy.cuda"] = SimpleNamespace(get_current_stream=lambda _: SimpleNamespace(ptr=stream))
sys.modules["torch.cuda"] = SimpleNamespace(caching_allocator_alloc=allocate, caching_allocator_delete=returned.append)
# The copy of the host's factor is borrowed from 32 MiB on.
for columns, is_borrowed in [(20_000, False), (110_000, True)]:
    wide = np.arange(40.0 * columns).reshape(40, -1) % 7
    product = start_download(tw.matmul(TorchLike(a[:2]), wide), stream)
    driver("cuStreamSynchronize", stream)
    assert_array_equal(product, a[:2] @ wide)
    assert bool(lent) == is_borrowed
assert sorted(lent) == sorted(returned)
