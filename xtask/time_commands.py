"""Times commands on random files for docs/performance.md: time_commands.py BINARY SECTION...

The sections are text and npy, and on a GPU det and compiling. Each result is checked. It needs NumPy.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Table = NDArray[np.float64]
RANDOM = np.random.default_rng(0)


def run(binary: str, words: str) -> str:
    return subprocess.run([binary, *words.split()], check=True, stdout=subprocess.PIPE, text=True).stdout


def traced_seconds(prefix: str) -> float:
    events = json.loads(Path("trace.json").read_text(encoding="utf-8"))["traceEvents"]
    spans: list[float] = [each["dur"] for each in events if each["ph"] == "X" and each["name"].startswith(prefix)]
    assert spans, f"no span starts with {prefix!r}"
    return sum(spans) / 1e6


def lines(table: Table, cell: str, separator: str = ",") -> list[str]:
    row = separator.join([cell] * table.shape[1])
    return [row % tuple(values) for values in table.tolist()]


def with_gaps(table: Table, share: float, cell: str, gap: str) -> tuple[list[str], Table]:
    holed = np.where(RANDOM.random(table.shape) < share, np.nan, table)
    # Blank lines at the ends of a column would not count.
    holed[[0, -1]] = table[[0, -1]]
    return [line.replace("nan", gap) for line in lines(holed, cell)], holed


def text_files() -> Iterator[tuple[str, str, list[str], Table]]:
    """Each kind's description, with a file's name and lines and the values in them."""
    long = RANDOM.normal(size=(2000, 1000))
    short = RANDOM.integers(-99999, 99999, (6000, 1000)) / 100
    column = RANDOM.integers(-99999, 99999, (5_000_000, 1)) / 10000
    digits = RANDOM.integers(0, 10, (16000, 1000)).astype(float)
    pairs = short.reshape(-1, 2)[:1_500_000]
    dates = np.arange(len(pairs)).astype("datetime64[D]").astype(str)

    yield "CSV with 17 digits", "a.csv", lines(long, "%.17g"), long
    yield "CSV with two decimals", "a.csv", lines(short, "%.2f"), short
    yield "with decimal commas", "a.csv", [line.replace(".", ",") for line in lines(short, "%.2f", ";")], short
    yield "NumPy's savetxt", "a.txt", lines(long, "%.18e", " "), long
    yield "one column with four decimals", "a.csv", lines(column, "%.4f"), column
    dated = [f"{date},{line}" for date, line in zip(dates, lines(pairs, "%.2f"), strict=True)]
    yield "a date and two short numbers", "a.csv", ["date,low,high", *dated], pairs
    yield "two decimals, 1% empty", "a.csv", *with_gaps(short, 0.01, "%.2f", "")
    yield "two columns, 20% NA", "a.csv", *with_gaps(short.reshape(-1, 2), 0.2, "%.2f", "NA")
    yield "one column, 10% nan", "a.csv", *with_gaps(column, 0.1, "%.4f", "nan")
    yield "one column, 30% blank", "a.csv", *with_gaps(column, 0.3, "%.4f", "")
    yield "CSV of single digits", "a.csv", lines(digits, "%d"), digits
    yield "one column of single digits", "a.csv", lines(digits.reshape(-1, 1), "%d"), digits
    entries = [f"{row + 1} {col + 1} {value:.17g}" for (row, col), value in np.ndenumerate(long)]
    banner = ["%%MatrixMarket matrix coordinate real general", f"2000 1000 {long.size}"]
    yield "Matrix Market coordinates", "a.mtx", banner + entries, long


def text(binary: str) -> None:
    for kind, name, content, values in text_files():
        size = Path(name).write_text("\n".join(content) + "\n", encoding="utf-8")
        rates = []
        for _ in range(5):
            run(binary, f"window max {name} --width 1 -o out.npy --trace trace.json")
            rates.append(size / 1e6 / traced_seconds("read a file"))
        assert np.array_equal(np.load("out.npy").ravel(), values.ravel(), equal_nan=True)
        spread = f"{min(rates):.0f} to {max(rates):.0f}"
        print(f"{kind:32} {size / 1e6:3.0f} MB  {statistics.median(rates):4.0f} MB/s  ({spread})")


def npy(binary: str) -> None:
    a, b = RANDOM.random((16384, 16384)), RANDOM.random(16384)
    np.save("a.npy", a)
    np.save("b.npy", b)
    # A child's peak starts at its parent's, so a small process starts it.
    parent = "import os, sys; print(os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)[2].ru_maxrss)"
    command = [sys.executable, "-c", parent, binary, "matmul", "a.npy", "b.npy", "-o", "c.npy", "--device", "cpu"]
    peak = 1024 * int(subprocess.check_output(command))
    assert np.allclose(np.load("c.npy"), a @ b, rtol=1e-11)
    print(f"a 2 GiB .npy: the peak is {peak / Path('a.npy').stat().st_size:.3f} times its size")


def det(binary: str) -> None:
    a = RANDOM.normal(size=(16384, 16384))
    np.save("a.npy", a)
    sign, logarithm = np.linalg.slogdet(a)
    for flags in ["", "--memory-limit 512MiB"]:
        found = json.loads(run(binary, f"det a.npy --json --device cuda --trace trace.json {flags}"))
        assert found["sign"] == sign
        assert abs(found["logabsdet"] - logarithm) < 1e-6
        print(f"det {flags:22} {traced_seconds('lu f64 16384'):.3f} s")


def compiling(binary: str) -> None:
    """This needs a build without precompiled kernels."""
    os.environ["TILEWRIGHT_CACHE"] = str(Path("cache").resolve())
    for dtype in ["f32", "f64"]:
        a = RANDOM.random((4096, 4096), dtype=np.float32)
        np.save("a.npy", a)
        for cache in ["cold", "warm"]:
            run(binary, f"matmul a.npy a.npy -o product.npy --dtype {dtype} --device cuda --trace trace.json")
            assert np.allclose(np.load("product.npy")[:64], a[:64].astype(float) @ a, rtol=1e-5)
            print(f"kernels for {dtype}, from a {cache} cache: {traced_seconds('load '):.4f} s")


def main() -> None:
    sections = {section.__name__: section for section in (text, npy, det, compiling)}
    if len(sys.argv) < 3 or not set(sys.argv[2:]) <= sections.keys():
        sys.exit(__doc__)
    binary = str(Path(sys.argv[1]).resolve())
    for name in sys.argv[2:]:
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            sections[name](binary)


if __name__ == "__main__":
    main()
