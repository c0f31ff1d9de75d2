"""PyTorch's own machinery on a GPU: graphs, streams, its allocator, and sharing between processes."""

import pytest
from conftest import need_gpu

import tilewright as tw


@pytest.fixture
def torch():
    return need_gpu("torch")


def results(a):
    return [tw.matmul(a, a), tw.window_sum(a, 2), *tw.lu_factor(a), tw.inv(a), tw.solve(a, a), *tw.slogdet(a)]


def test_a_release_does_not_break_a_capture(torch):
    a = torch.eye(40, device="cuda")
    kept, graph = results(a), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        del kept
        doubled = a * 2
    graph.replay()
    assert doubled.sum() == 80


def test_every_result_can_be_shared(torch):
    for result in results(torch.eye(40, device="cuda")):
        storage = result.untyped_storage()
        assert storage.resizable()
        assert torch.cuda.memory_allocated() >= storage.nbytes()


def test_a_captured_product_replays_on_data_that_needs_another_method(torch):
    a, graph = torch.ones(4096, 4096, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        product = tw.matmul(a, a)
    points = torch.rand(4096, 3, device="cuda")
    narrow_kernel, gaussian = torch.exp(-50 * torch.cdist(points, points) ** 2), torch.randn_like(a)
    for values in (
        gaussian,
        narrow_kernel,
        gaussian.index_fill(0, torch.tensor(5, device="cuda"), torch.inf),
        gaussian,
    ):
        a.copy_(values)
        graph.replay()
        assert torch.equal(product.view(torch.int32), tw.matmul(a, a).view(torch.int32))
        if values.isfinite().all():
            exact, bound = a.double() @ a.double(), a.abs().double() @ a.abs().double()
            assert ((product - exact).abs() <= 100 * 2.0**-24 * bound + 1e-37).all()


@pytest.mark.parametrize("width", [3, 500, 100_000])
@pytest.mark.parametrize("name", ["window_sum", "window_mean", "window_min", "window_max"])
def test_a_captured_window_replays(torch, name, width):
    x, graph = torch.ones(3, 300_000, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = getattr(tw, name)(x, width, align="centered", skip_nan=True)
    x.normal_()[:, ::7] = torch.nan
    graph.replay()
    assert torch.equal(result, getattr(tw, name)(x, width, align="centered", skip_nan=True))


def test_captured_factors_replay(torch):
    a, graph = torch.eye(3000, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        found = tw.lu_factor(a, check=False)
    a.normal_()
    graph.replay()
    assert all(map(torch.equal, found, tw.lu_factor(a)))


def test_a_call_that_waits_refuses_capture_and_leaves_it_usable(torch):
    a, graph = torch.eye(3000, device="cuda"), torch.cuda.CUDAGraph()
    factors, whole = tw.lu_factor(a), a.long()
    calls = [(tw.solve, a, a), (tw.inv, a), (tw.det, a), (tw.lu_factor, a), (tw.lu_solve, factors, a)]
    with torch.cuda.graph(graph):
        for function, *arguments in [*calls, (tw.window_sum, whole, 2), (tw.matmul, a, [1.0] * 3000)]:
            with pytest.raises(ValueError, match="cannot be captured"):
                function(*arguments)
        doubled = a * 2
    graph.replay()
    assert doubled.sum() == 6000


def test_workspace_comes_from_pytorch_and_goes_back(torch):
    a = torch.ones(4096, 4096, device="cuda")
    out, before = torch.empty_like(a), torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    tw.matmul(a, a, out)
    assert torch.cuda.memory_allocated() == before
    if tw._native.product_gain(0, 1, 4096, 4096, 4096) > 1:
        assert torch.cuda.max_memory_allocated() >= before + 2 * a.nbytes
    tw.det(a)
    assert torch.cuda.max_memory_allocated() >= before + a.nbytes
    assert torch.cuda.memory_allocated() == before


def test_one_stream_does_not_wait_for_another(torch):
    a, (slow, quick) = torch.ones(64, 64, device="cuda"), (torch.cuda.Stream(), torch.cuda.Stream())
    for _ in range(2):  # Loading a kernel waits for the whole card.
        torch.cuda.synchronize()
        with torch.cuda.stream(slow):
            torch.cuda._sleep(400_000_000)
            tw.matmul(a, a)
        with torch.cuda.stream(quick):
            tw.matmul(a, a)
        quick.synchronize()
        is_overlapped = not slow.query()
    assert is_overlapped
