"""PyTorch's own machinery: autograd, graphs, streams and sharing between processes."""

import pytest
from conftest import need_gpu

import tilewright as tw


@pytest.fixture
def torch():
    return need_gpu("torch")


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_autograd_is_told_of_a_write(torch, device):
    saved, leaf = torch.ones(3, 3, device=device), torch.ones(3, 3, device=device, requires_grad=True)
    loss, factor = (leaf * saved).sum(), torch.ones(3, 3, device=device)
    tw.matmul(factor, factor, out=saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_tangent_is_not_dropped(torch, device):
    forward, ones = torch.autograd.forward_ad, torch.ones(3, 3, device=device)
    with forward.dual_level(), pytest.raises(BufferError, match="tangent"):
        tw.matmul(forward.make_dual(ones, ones), ones)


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


def test_a_product_can_be_captured(torch):
    a, graph = torch.ones(2048, 2048, device="cuda"), torch.cuda.CUDAGraph()
    tw.matmul(a, a)
    with torch.cuda.graph(graph):
        product = tw.matmul(a, a)
    a *= 2
    graph.replay()
    assert (product == 4 * 2048).all()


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
