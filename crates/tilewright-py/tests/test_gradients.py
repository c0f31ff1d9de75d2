"""The package's functions on tensors: values, gradients, and compilation."""

import warnings
from functools import partial

import numpy as np
import pytest
from conftest import need_torch

import tilewright as tw

torch = need_torch()
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


@pytest.fixture
def leaves(tensor_device):
    torch.manual_seed(4)
    return lambda *shapes: [torch.randn(s, dtype=torch.float64, device=tensor_device).requires_grad_() for s in shapes]


def check_gradients(function, operands):
    with torch.no_grad():
        direct = function(*operands)
    torch.testing.assert_close(function(*operands), direct, equal_nan=True)
    assert torch.autograd.gradcheck(function, operands, fast_mode=True)
    assert torch.autograd.gradgradcheck(function, operands, fast_mode=True)


@pytest.mark.parametrize(
    "shapes",
    [
        ((3, 4), (4, 2)),
        ((4,), (4,)),
        ((4,), (2, 4, 3)),
        ((2, 3, 4), (4,)),
        ((2, 3, 4), (4, 5)),
        ((2, 1, 3, 4), (3, 4, 2)),
        ((3, 0), (0, 2)),
    ],
)
def test_products(leaves, shapes):
    check_gradients(tw.matmul, leaves(*shapes))


def test_products_that_overwrite(leaves):
    check_gradients(lambda a, b, c: tw.gemm(2.0, a, b, -3.0, c.clone()), leaves((3, 4), (4, 2), (5, 3, 2)))
    check_gradients(lambda a, b, c: tw.matmul(a, b, out=c.clone()), leaves((3, 4), (4, 2), (3, 2)))
    with pytest.raises(ValueError, match="the output is"):
        tw.matmul(*leaves((1, 4), (4, 2)), leaves((3, 2))[0].detach())


@pytest.mark.parametrize("shapes", [((3, 3), (3,)), ((3, 3), (2, 3, 2)), ((2, 1, 3, 3), (2, 3, 1)), ((2, 3, 3), (3,))])
def test_solves(leaves, shapes):
    a, b = leaves(*shapes)
    check_gradients(tw.solve, [a, b])
    for trans in (0, 1):
        check_gradients(partial(tw.lu_solve, tw.lu_factor(a.detach()), trans=trans), [b])


@pytest.mark.parametrize("shape", [(1, 1), (4, 4), (2, 3, 3)])
def test_inverses_and_determinants(leaves, shape):
    for function in (tw.inv, tw.det, lambda a: tw.slogdet(a).logabsdet):
        check_gradients(function, leaves(shape))


@pytest.mark.parametrize("batch", [(), (2,)])
def test_a_determinant_has_its_gradient_after_element_growth(tensor_device, batch):
    a = np.eye(60) - np.tril(np.ones((60, 60)), -1)
    a[:, -2:], a[-1, -2] = 1, 0
    q, r = np.linalg.qr(a)
    leaf = torch.tensor(np.tile(a, (*batch, 1, 1)), device=tensor_device, requires_grad=True)
    tw.det(leaf).sum().backward()
    assert abs(leaf.grad.cpu().numpy() / 2.0**58 - np.linalg.solve(r, q.T).T).max() < 1e-12


def test_a_singular_determinant_has_its_cofactors_for_gradient(tensor_device):
    rows = [[[1, 2, 3], [2, 4, 6], [1, 0, 1]], [[0, 1, 2], [0, 3, 4], [0, 5, 7]], [[1, 1, 1]] * 3, [[0, 0, 0]] * 3]
    a = torch.tensor(rows, dtype=torch.float64, device=tensor_device, requires_grad=True)
    tw.det(a).sum().backward()
    cofactors = torch.linalg.cross(a.roll(-1, 1), a.roll(-2, 1))
    torch.testing.assert_close(a.grad, cofactors, rtol=0, atol=1e-12)


@pytest.mark.parametrize("width", [1, 4, 5, 30])
@pytest.mark.parametrize("options", [{}, {"skip_nan": True}, {"min_count": 3}], ids=str)
@pytest.mark.parametrize("align", ["full", "trailing", "centered"])
def test_windows(leaves, align, options, width):
    x, weights = leaves((35 if align == "full" else 9, 2), (width,))
    options = options | {"min_count": min(width, 3)} if "min_count" in options else options
    gaps = torch.zeros_like(x)
    gaps[2:5, 0] = torch.nan if options else 0

    def slide(function, x, window):
        return function(x + gaps, window, 0, align=align, **options).nan_to_num()

    check_gradients(lambda x: slide(tw.window_sum, x, width), [x])
    check_gradients(lambda x: slide(tw.window_mean, x, width), [x])
    check_gradients(partial(slide, tw.stencil), [x, weights])


def test_types_mix_as_in_a_direct_call(tensor_device):
    a = torch.eye(2, device=tensor_device, requires_grad=True)
    for function, other in [
        (tw.matmul, [0.1, 2]),
        (tw.stencil, [0.1, 2]),
        (tw.solve, np.ones(2)),
        (tw.matmul, a.int()),
    ]:
        result = function(a, other)
        torch.testing.assert_close(result, function(a.detach(), other), rtol=0, atol=0)
        assert torch.autograd.grad(result.sum(), a)[0].dtype == torch.float32


def test_what_has_no_gradient_is_refused(leaves):
    (a,) = leaves((3, 3))
    rows = torch.arange(3, device=a.device)
    for call in (lambda: tw.window_max(a, 2), lambda: tw.lu_factor(a), lambda: tw.lu_solve((a, rows), a)):
        with pytest.raises(NotImplementedError, match="no gradient"):
            call()
        with torch.no_grad():
            call()
    forward = torch.autograd.forward_ad
    with forward.dual_level(), pytest.raises(NotImplementedError, match="tangent"):
        tw.matmul(forward.make_dual(a.detach(), a.detach()), a.detach())


def everything(a, b):
    c = tw.gemm(2.0, a, b, 1.0, b.clone())
    linear = [tw.matmul(a, b[:, 0]), tw.solve(a, b), tw.inv(a), tw.det(a), *tw.slogdet(a), c]
    windows = [tw.window_sum(b, 2, 0), tw.window_mean(b, 2, align="trailing", min_count=1), tw.stencil(a, [1.0, -2.0])]
    return [*linear, *windows, tw.window_max(a.detach(), 2), tw.lu_solve(tw.lu_factor(a.detach()), b, trans=1)]


def test_a_tensor_gives_a_tensor_on_its_device(leaves):
    a, b = (each.detach() for each in leaves((4, 4), (4, 3)))
    for result in everything(a, b):
        assert (type(result), result.device, result.dtype) == (torch.Tensor, a.device, torch.float64)


def test_a_lazily_negated_view_is_read_and_written_rightly(leaves):
    a, b = (each.detach() for each in leaves((4, 4), (4, 3)))
    negated, out = (torch.complex(each, each).conj().imag for each in (a, b))
    assert negated.is_neg()
    torch.testing.assert_close(everything(negated, b), everything(-a, b))
    torch.testing.assert_close(tw.matmul(a, b, out), a @ b)


def test_compilation_needs_no_break(leaves):
    backend = "aot_eager" if leaves(())[0].is_cpu else "inductor"
    compiled = torch.compile(everything, fullgraph=True, backend=backend)
    for n in (4, 5):  # The second size is symbolic.
        operands = leaves((n, n), (n, 3))
        found, wanted = compiled(*operands), everything(*operands)
        torch.testing.assert_close(found, wanted)
        gradients = [torch.autograd.grad(sum(each.sum() for each in results), operands) for results in (found, wanted)]
        torch.testing.assert_close(*gradients)


def test_a_trace_does_not_freeze_a_result(leaves):
    from torch.fx.experimental.proxy_tensor import make_fx

    a, other = (each.detach() for each in leaves((3, 3), (3, 3)))
    torch.testing.assert_close(make_fx(lambda a: tw.matmul(a, a))(a)(other), other @ other)


def test_autograd_is_told_of_a_write(leaves):
    leaf, saved = leaves((3, 3), (3, 3))
    saved, factor = saved.detach(), torch.ones_like(leaf)
    loss = (leaf * saved).sum()
    tw.matmul(factor, factor, out=saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_warning_names_the_callers_line(tensor_device):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        tw.lu_factor(torch.zeros(2, 2, device=tensor_device))
        tw.lu_factor(np.zeros((2, 2)))
    assert [each.filename for each in caught] == [__file__] * 2


def test_factorisations_refuse_a_gradient_and_break_a_graph(leaves):
    (g,) = leaves((4, 4))

    def results(a):
        kept = tw.Cholesky(a)
        solutions = [tw.solve(a, a, assume_a="pos"), tw.cho_solve(tw.cho_factor(a), a), tw.solve_triangular(a, a)]
        return [tw.cholesky(a), *tw.qr(a), tw.lstsq(a, a).solution, *solutions, kept.solve(a), kept.rcond()]

    with pytest.raises(NotImplementedError, match="no gradient"):
        results(g @ g.T)
    a = (g @ g.T).detach()
    assert all(isinstance(each, torch.Tensor) and each.device == a.device for each in results(a))
    torch.testing.assert_close(torch.compile(results, backend="aot_eager")(a), results(a))
