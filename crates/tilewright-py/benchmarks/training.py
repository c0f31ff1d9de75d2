"""Trains models with and without `tilewright.torch.enable()`: training.py eager|compiled|small|loss|linalg.

Each mode starts from the same weights and sees the same batches. A ratio is the time of PyTorch's f32 over the mode's.
"""

import contextlib
import copy
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

import tilewright.torch as switch

MODES = ("f32", "tilewright", "tf32")


class Transformer(nn.Module):
    def __init__(self, layers: int, width: int, tokens: int, vocabulary: int) -> None:
        super().__init__()
        self.words, self.positions = nn.Embedding(vocabulary, width), nn.Parameter(torch.randn(tokens, width) / 50)
        layer = partial(nn.TransformerEncoderLayer, dropout=0.0, activation="gelu", batch_first=True, norm_first=True)
        self.layers = nn.ModuleList(layer(width, max(1, width // 128), 4 * width) for _ in range(layers))
        self.norm, self.head = nn.LayerNorm(width), nn.Linear(width, vocabulary)
        self.register_buffer("mask", nn.Transformer.generate_square_subsequent_mask(tokens))

    def forward(self, text: Tensor) -> Tensor:
        x = self.words(text[:, :-1]) + self.positions
        for layer in self.layers:
            x = layer(x, self.mask, is_causal=True)
        return nn.functional.cross_entropy(self.head(self.norm(x)).flatten(0, 1), text[:, 1:].flatten())


@contextlib.contextmanager
def using(mode: str) -> Iterator[None]:
    torch.set_float32_matmul_precision("high" if mode == "tf32" else "highest")
    with switch.enabled() if mode == "tilewright" else contextlib.nullcontext():
        yield


class Training:
    """Learns to continue sequences whose steps follow Zipf's law, so that its predictions grow sharp."""

    def __init__(self, model: Transformer, sequences: int, is_compiled: bool = False) -> None:
        self.model, self.sequences = copy.deepcopy(model), sequences
        self.loss = torch.compile(self.model) if is_compiled else self.model
        self.optimiser = torch.optim.AdamW(self.model.parameters(), 1e-4, fused=True)
        self.random = torch.Generator("cuda").manual_seed(1)

    def step(self) -> Tensor:
        shape = (self.sequences, len(self.model.positions) + 1)
        steps = (0.01 + torch.rand(shape, generator=self.random, device="cuda")).reciprocal().long()
        self.optimiser.zero_grad()
        loss = self.loss(steps.cumsum(1) % self.model.words.num_embeddings)
        loss.backward()
        self.optimiser.step()
        return loss.detach()


def new_model(*sizes: int) -> Transformer:
    torch.manual_seed(0)
    with torch.device("cuda"):
        return Transformer(*sizes)


def report(title: str, calls: dict[str, Callable[[], Any]], repeats: int, samples: int) -> None:
    """Times the modes by turns."""
    times: dict[str, list[float]] = {mode: [] for mode in calls}
    for _ in range(samples):
        for mode, call in calls.items():
            with using(mode):
                call()
                torch.cuda.synchronize()
                start = time.perf_counter()
                for _ in range(repeats):
                    call()
                torch.cuda.synchronize()
            times[mode].append((time.perf_counter() - start) / repeats)
    medians = {mode: statistics.median(each) for mode, each in times.items()}
    cells = [f"{mode} {1e3 * each:.3f} ms {medians['f32'] / each:.2f}x" for mode, each in medians.items()]
    print(f"{title}: {', '.join(cells)}", flush=True)


def time_steps(title: str, training: Training, repeats: int, samples: int) -> None:
    with using("tilewright"):
        losses = [training.step() for _ in range(40)]
    assert losses[-1] < losses[0]
    report(f"{title}, loss {losses[0]:.3f} to {losses[-1]:.3f}", dict.fromkeys(MODES, training.step), repeats, samples)


def compare_losses() -> None:
    """The model is smaller, so that f64 is affordable, but all of its products are large enough to be taken."""
    model, losses = new_model(2, 1024, 256, 4096), {}
    for mode in ("f64", *MODES):
        training = Training(copy.deepcopy(model).double() if mode == "f64" else model, 16)
        with using(mode):
            losses[mode] = torch.stack([training.step() for _ in range(200)]).double()
    print(f"loss in f64: {losses['f64'][0]:.3f} to {losses['f64'][-1]:.3f}")
    for mode in MODES:
        errors = (losses[mode] - losses["f64"]).abs()
        print(f"{mode}: off by {errors.square().mean().sqrt():.2e} (RMS), {errors.max():.2e} at most", flush=True)


def time_linalg() -> None:
    for dtype in (torch.float32, torch.float64):
        for *batch, n in [(100_000, 8), (5000, 32), (300, 128), (512,), (1024,), (4096,)]:
            a = torch.randn(*batch, n, n, dtype=dtype, device="cuda")
            b = a[..., :1].clone()
            with using("tilewright"):
                x = torch.linalg.solve(a, b)
            assert ((a @ x - b).abs().sum(-2) <= 30 * torch.finfo(dtype).eps * (a.abs() @ x.abs()).sum(-2)).all()
            factors = torch.linalg.lu_factor(a)
            operands = {"lu_factor": (a,), "solve": (a, b), "inv": (a,), "det": (a,), "lu_solve": (*factors, b)}
            for name, arguments in operands.items():
                call = partial(getattr(torch.linalg, name), *arguments)
                report(f"{name} {dtype} {(*batch, n)}", dict.fromkeys(MODES[:2], call), 3, 3)


def main(jobs: list[str]) -> None:
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    for job in jobs:
        match job:
            case "eager" | "compiled":
                time_steps(job, Training(new_model(4, 2048, 512, 16384), 16, job == "compiled"), 2, 3)
            case "small":
                time_steps(job, Training(new_model(4, 128, 64, 1024), 8), 20, 7)
            case "loss":
                compare_losses()
            case "linalg":
                time_linalg()
            case _:
                sys.exit(__doc__)
        print(switch.summary(), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
