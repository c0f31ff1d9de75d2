"""The switch. Without a GPU it stands in for PyTorch's CPU kernels, which have the same schemas and rules."""

import warnings

import pytest
from conftest import need_gpu, need_torch

import tilewright as tw

torch = need_torch()
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning", "ignore:An output with")


@pytest.fixture
def device(tensor_device, monkeypatch):
    """The switch takes calls of any size on this device."""
    monkeypatch.setattr(tw.torch._switch, "DISPATCH_KEY", tensor_device.upper())
    monkeypatch.setattr(tw.torch._aten, "LEAST_PAIRS", 1)
    monkeypatch.setattr(tw.torch._aten, "GAINS", dict.fromkeys(tw.torch._aten.GAINS, tw.torch._aten.Gains(1)))
    monkeypatch.setattr(tw.torch._aten, "product_pays", lambda *_: True)
    torch.manual_seed(5)
    yield tensor_device
    tw.torch.disable()


def taken():
    return sum(calls.taken for calls in tw.torch.summary().values())


def outcome(call):
    try:
        return call()
    except (RuntimeError, IndexError) as error:
        return type(error), str(error)


def compare(call, **tolerances):
    """Checks that the switch changes neither result nor error, and tells whether it took a call."""
    wanted, before = outcome(call), taken()
    with tw.torch.enabled():
        found = outcome(call)
    if isinstance(wanted, tuple) and isinstance(wanted[0], type):
        assert found == wanted
    else:
        torch.testing.assert_close(found, wanted, equal_nan=True, **tolerances)
        assert layout(found) == layout(wanted)
    return taken() > before


def layout(result):
    if isinstance(result, torch.Tensor):
        return [
            stride for stride, size in zip(result.stride(), result.shape, strict=True) if size > 1 and result.numel()
        ]
    return [layout(each) for each in result]


PRODUCTS = ["mm", "addmm", "bmm", "baddbmm", "matmul", "nn.functional.linear"]
SYSTEMS = ["lu_factor", "lu_factor_ex", "lu_solve", "solve", "solve_ex", "inv", "inv_ex", "det", "slogdet"]
SYSTEMS += ["cholesky", "cholesky_ex", "qr"]


@pytest.mark.parametrize("name", PRODUCTS + [f"linalg.{name}" for name in SYSTEMS])
def test_pytorchs_own_samples(device, name):
    from torch.testing._internal.common_methods_invocations import op_db

    operator = next(each for each in op_db if each.name == name)
    dtype, tolerance = (torch.float32, 1e-3) if name in PRODUCTS else (torch.float64, 1e-9)
    samples = list(operator.sample_inputs(device, dtype))
    if operator.error_inputs_func:
        samples += [each.sample_input for each in operator.error_inputs(device)]
    were_taken = []
    for sample in samples:

        def call(sample=sample, **out):
            return operator(sample.input, *sample.args, **sample.kwargs, **out)

        def call_with_out(call=call):
            like = call()
            single = isinstance(like, torch.Tensor)
            return call(out=torch.full_like(like, 7) if single else tuple(torch.full_like(each, 7) for each in like))

        for each in (call, call_with_out) if operator.supports_out and "out" not in sample.kwargs else (call,):
            were_taken.append(compare(each, rtol=tolerance, atol=tolerance))
    assert any(were_taken)


def test_a_model_trains_to_the_same_weights(device):
    def train():
        torch.manual_seed(1)
        model = torch.nn.Sequential(torch.nn.Linear(9, 20), torch.nn.GELU(), torch.nn.Linear(20, 4)).to(device)
        x, optimiser = torch.randn(3, 7, 9, device=device), torch.optim.SGD(model.parameters(), 0.01)
        for _ in range(3):
            optimiser.zero_grad()
            y = model(x)
            torch.einsum("bij,bkj->bik", y, y).square().mean().backward()
            optimiser.step()
        return [each.detach() for each in model.parameters()]

    before = taken()
    assert compare(train)
    assert taken() - before == 3 * 8


def test_a_compiled_function_follows_also_between_its_graphs(device):
    def function(a):
        b = a @ a
        torch._dynamo.graph_break()
        return torch.linalg.inv(b + 9 * torch.eye(8, device=a.device)) @ a

    a = torch.rand(8, 8, device=device)
    assert compare(lambda: torch.compile(function, backend="aot_eager")(a))


def test_wrong_calls_and_overlaps_are_left_to_pytorch(device):
    a = torch.randn(4, 4, device=device)
    calls = [
        lambda: torch.mm(a, a[:3]),
        lambda: torch.mm(a, a[0]),
        lambda: torch.mm(a, a.double()),
        lambda: torch.mm(a.double(), a.double()),
        lambda: torch.mm(a, a, out=a.double()),
        lambda: torch.mm(a, a, out=a.new_empty(0)),
        lambda: torch.addmm(a[:3], a, a),
        lambda: torch.addmm(out := a.clone(), a, a, out=out),
        lambda: torch.bmm(a.expand(2, 4, 4), a.expand(3, 4, 4)),
        lambda: torch.linalg.lu_factor_ex(a, pivot=False),
    ]
    assert not any(map(compare, calls))


def test_a_factor_of_zero_clears_nan(device):
    a, spoiled = torch.randn(4, 4, device=device), torch.full((4, 4), torch.nan, device=device)
    assert compare(lambda: torch.addmm(spoiled, a, a, beta=0))


def test_singular_matrices_have_pytorchs_info_and_errors(device):
    a = torch.eye(5, device=device).repeat(3, 1, 1)
    a[1, 2:4] = 0
    assert compare(lambda: torch.linalg.lu_factor_ex(a))
    for function in (torch.linalg.lu_factor, torch.linalg.inv, torch.linalg.det, torch.linalg.slogdet):
        assert compare(lambda function=function: function(a))
    assert not compare(lambda: torch.linalg.lu_factor_ex(a, check_errors=True))


def test_tf32_is_left_to_pytorch(device):
    a = torch.ones(4, 4, device=device)
    assert compare(lambda: a @ a)
    torch.set_float32_matmul_precision("high")
    try:
        assert not compare(lambda: a @ a)
    finally:
        torch.set_float32_matmul_precision("highest")


def test_enabling_nests_prints_nothing_and_is_undone(device, capfd):
    a, table = torch.ones(4, 4, device=device), torch._C._dispatch_dump_table("aten::mm")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        tw.torch.enable()
        tw.torch.enable()
    with tw.torch.enabled():
        pass
    before = tw.torch.summary().get("mm", tw.torch.Calls())
    a @ a, a.double() @ a.double()
    tw.torch.disable()
    a @ a
    assert tw.torch.summary()["mm"] == tw.torch.Calls(before.taken + 1, before.passed_on + 1)
    assert torch._C._dispatch_dump_table("aten::mm") == table
    assert capfd.readouterr() == ("", "")


def test_by_default_only_large_calls_are_taken():
    need_gpu("torch")
    if tw._native.product_gain(0, 1, 4096, 4096, 4096) == 1:
        pytest.skip("this card has no faster method")
    a = torch.randn(4096, 4096, device="cuda")
    exact, theirs, before = a.double() @ a.double().T, a @ a.T, taken()
    with tw.torch.enabled():
        assert (a @ a.T - exact).abs().max() <= 2 * (theirs - exact).abs().max()
    assert taken() == before + 1
    assert compare(lambda: torch.nn.functional.linear(a, a, a[0]), atol=2e-2, rtol=0)
    assert compare(lambda: torch.linalg.solve(a.double(), a[:, :3].double()))
    factors = torch.linalg.lu_factor(a)
    assert not compare(lambda: torch.linalg.lu_solve(*factors, a[:, :3]))
    assert not compare(lambda: torch.linalg.lu_factor(a.view(-1, 8, 8)))
    assert not compare(lambda: a[:256] @ a[:, :256])
    assert not compare(lambda: torch.linalg.inv(a[:50, :50]))
    graph = torch.cuda.CUDAGraph()
    with tw.torch.enabled(), torch.cuda.graph(graph):
        product = a @ a
    a.normal_()
    graph.replay()
    assert torch.equal(product, tw.matmul(a, a))
