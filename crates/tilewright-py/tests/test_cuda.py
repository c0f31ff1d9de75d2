"""CUDA arrays: streams, lifetimes, and what each library can and cannot lend."""

import pytest
from conftest import need_gpu
from numpy.testing import assert_array_equal

import tilewright as tw

N = 512


@pytest.fixture
def torch():
    return need_gpu("torch")


def stall(torch, stream):
    """Keeps a stream busy for some tens of milliseconds."""
    with torch.cuda.stream(torch.cuda.ExternalStream(stream)):
        torch.cuda._sleep(100_000_000)


@pytest.fixture(params=["torch", "cupy"])
def side_stream(request, torch):
    """A library, and the handle of its current stream, which does not wait for the default one."""
    xp = need_gpu(request.param)
    if xp is torch:
        with torch.device("cuda"), torch.cuda.stream(stream := torch.cuda.Stream()):
            yield xp, stream.cuda_stream
    else:
        with xp.cuda.Stream(non_blocking=True) as stream:
            yield xp, stream.ptr


class Unordered:
    """Lends an array without telling its library which stream will read it."""

    def __init__(self, array):
        self.__dlpack__ = lambda **_: array.__dlpack__(stream=-1)
        self.__dlpack_device__ = array.__dlpack_device__


OPERATIONS = {
    "matmul": (lambda a: tw.matmul(a, a), 4 * N),
    "window": (lambda a: tw.window_sum(a, 3), 6),
    "stencil": (lambda a: tw.stencil(a, a[0] if hasattr(a, "shape") else [2.0] * N), 4 * N),
}


@pytest.mark.parametrize("name", OPERATIONS)
@pytest.mark.parametrize("is_ordered", [True, False])
def test_a_late_write_is_waited_for(torch, side_stream, name, is_ordered):
    """Without the ordering the same calls must lose the race, or else it proves nothing."""
    (xp, stream), (operation, wanted) = side_stream, OPERATIONS[name]
    for _ in range(2):  # Loading a kernel waits for the whole card.
        a = xp.zeros((N, N), dtype=xp.float32)
        torch.cuda.synchronize()
        stall(torch, stream)
        a += 2
        result = operation(a if is_ordered else Unordered(a))
        found = xp.from_dlpack(result)
        is_right = bool((found == wanted).all())
    assert is_right == is_ordered


@pytest.mark.parametrize("name", OPERATIONS)
def test_an_input_may_be_freed_and_reused_at_once(torch, side_stream, name):
    (xp, stream), (operation, wanted) = side_stream, OPERATIONS[name]
    for _ in range(3):
        a = xp.full((N, N), 2, dtype=xp.float32)
        address, _ = torch.from_dlpack(a).data_ptr(), stall(torch, stream)
        result = operation(a)
        del a
        reused = [xp.full((N, N), 7, dtype=xp.float32) for _ in range(8)]
        assert address in [torch.from_dlpack(each).data_ptr() for each in reused]
        assert bool((result == wanted).all())


def test_a_result_may_be_dropped_while_another_stream_reads_it(torch):
    """This holds for memory of our own. What PyTorch has allocated follows PyTorch's rules."""
    twos, sevens, other = torch.full((N, N), 2.0).cuda(), torch.full((N, N), 7.0).cuda(), torch.cuda.Stream()
    for _ in range(3):
        torch.cuda.synchronize()
        result = torch.from_dlpack(tw.window_sum(Unordered(twos), 3))
        torch.cuda.synchronize()
        stall(torch, other.cuda_stream)
        with torch.cuda.stream(other):
            copy = result.clone()
        del result
        later = [torch.from_dlpack(tw.window_sum(Unordered(sevens), 3)) for _ in range(4)]
        torch.cuda.synchronize()
        assert (copy == 6).all()
        assert all((each == 21).all() for each in later)


def test_calls_do_not_wait_for_the_stream(torch):
    a, stream = torch.ones(N, N).cuda(), torch.cuda.Stream()
    for _ in range(2):
        torch.cuda.synchronize()
        stall(torch, stream.cuda_stream)
        with torch.cuda.stream(stream):
            tw.window_sum(tw.matmul(a, a), 3)
        is_busy = not stream.query()
    assert is_busy


def test_a_factorisation_with_look_ahead_keeps_the_order(torch, side_stream):
    xp, stream = side_stream
    for scale in (2, 4):
        a = xp.eye(3000, dtype=xp.float32)
        stall(torch, stream)
        a *= scale
        inverse = tw.inv(a)
        a *= 0
        assert bool((inverse * scale == xp.eye(3000)).all())


def test_jax_work_is_waited_for_and_its_arrays_may_be_deleted():
    jax = need_gpu("jax")
    slow = jax.jit(lambda x: jax.lax.fori_loop(0, 300, lambda _, x: x @ x / 4096, x) + 1)
    for _ in range(2):
        a = slow(jax.numpy.ones((4096, 4096), "f4"))
        result = tw.matmul(a, a)
        a.delete()
        assert (result == 4 * 4096).all()
    with pytest.raises(ValueError, match="read-only"):
        tw.matmul(result, result, result)
    with jax.enable_x64(False), pytest.raises(TypeError, match="jax_enable_x64"):
        tw.window_sum(jax.numpy.ones(3, "i4"), 2)


def test_operands_are_read_in_place(torch):
    """A copy of this view would take 4 TiB."""
    ones = torch.ones(1, device="cuda").expand(1 << 20, 1 << 20)
    assert tw.matmul(ones, ones[:, :0]).shape == (1 << 20, 0)
    out = torch.zeros(4, 4, device="cuda")
    tw.matmul(ones[:2, :5], ones[:5, :2], out[::2, 1:3])
    assert out.sum(1).tolist() == [10, 0, 10, 0]


def test_libraries_mix(torch, cuda_lib, random):
    a, b = random.integers(-9, 9, (2, 30, 30)).astype("f8")
    for other in (b, torch.tensor(b), torch.tensor(b).pin_memory(), torch.tensor(b).cuda()):
        assert_array_equal(cuda_lib.get(tw.matmul(cuda_lib.put(a), other)), a @ b)


def test_host_tensors(torch):
    out = torch.zeros(2, 2)
    assert tw.matmul(torch.ones(2, 3), torch.ones(3, 2), out, device=torch.device("cuda")).tolist() == [[3, 3]] * 2


def test_what_cannot_be_lent_is_named(torch):
    ones = torch.ones(2, 2, device="cuda")
    for name in ("float16", "bfloat16", "int8", "uint8", "bool"):
        with pytest.raises(TypeError, match=f" {name} "):
            tw.matmul(ones.to(getattr(torch, name)), ones)


def test_memory_goes_back(torch):
    def free_bytes():
        tw.release_memory()
        return torch.cuda.mem_get_info()[0]

    x = torch.ones(1 << 27, device="cuda")
    before = [torch.from_dlpack(tw.window_sum(Unordered(x), 2)).shape, free_bytes()][1]
    results = [torch.from_dlpack(tw.window_sum(Unordered(x), 2)) for _ in range(4)]
    assert free_bytes() < before - 3 * x.nbytes
    del results
    assert free_bytes() > before - x.nbytes
