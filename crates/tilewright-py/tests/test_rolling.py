"""Rolling statistics against pandas and exact arithmetic, and the labels that tables keep."""

from decimal import Decimal
from fractions import Fraction
from statistics import variance

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tilewright as tw

pd = pytest.importorskip("pandas")
same = pd.testing.assert_frame_equal


def prices(rows=60):
    values = 100 + np.random.default_rng(1).normal(size=(rows, 3)).cumsum(0)
    values[[0, 7, 8, 30], [0, 1, 1, 2]] = np.nan
    return pd.DataFrame(values, pd.date_range("2024-01-01", periods=rows, name="day"), ["a", "b", "c"])


@pytest.mark.parametrize(("align", "least"), [("trailing", None), ("trailing", 2), ("centered", 3)])
def test_frames_roll_as_in_pandas(align, least):
    x, options = prices(), {"align": align, "min_count": least}
    rolling, y = x.rolling(6, least, center=align == "centered"), np.sin(x)
    for name in ("sum", "mean", "min", "max", "var", "std"):
        same(getattr(tw, f"window_{name}")(x, 6, **options), getattr(rolling, name)(), rtol=1e-9)
    same(tw.window_var(x, 6, ddof=0, **options), rolling.var(ddof=0), rtol=1e-9)
    same(tw.window_cov(x, y, 6, **options), rolling.cov(y), atol=1e-9)
    same(tw.window_corr(y.b, x, 6, **options), rolling.corr(y.b), atol=1e-7)
    same(tw.window_corr(x, y.b.to_numpy(), 6, **options), rolling.corr(y.b), atol=1e-7)


@pytest.mark.parametrize("rate", [{"alpha": 0.3}, {"span": 20}, {"halflife": 2.5}])
def test_ewm_is_that_of_pandas(lib, rate):
    x = prices().replace(prices().iloc[3, 0], np.inf)
    found = tw.ewm_mean(lib.put(x.to_numpy()), axis=0, device=lib.device, **rate)
    assert_allclose(lib.get(found), x.ewm(**rate).mean(), rtol=1e-13)
    same(tw.ewm_mean(x, **rate), x.ewm(**rate).mean(), rtol=1e-13)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-7), (np.float64, 1e-14)])
def test_variances_are_exact_to_rounding(lib, dtype, tolerance):
    x = (100 + 0.01 * np.random.default_rng(2).normal(size=80)).astype(dtype)
    x[20], x[50:] = 1e15, 0.1
    exact = [float(variance(map(Fraction, x[i : i + 9].tolist()))) for i in range(72)]
    found = lib.get(tw.window_var(lib.put(x), 9, device=lib.device))
    assert np.asarray(found).dtype == dtype
    assert_allclose(found, exact, rtol=tolerance)


def test_pairs_broadcast_along_any_axis(lib):
    x, y = (np.random.default_rng(seed).normal(size=shape) for seed, shape in enumerate([(2, 30, 3), (30, 1)]))
    found = np.asarray(lib.get(tw.window_corr(lib.put(x), lib.put(y), 30, axis=1, device=lib.device)))
    assert_allclose(found[:, 0], [[np.corrcoef(series, y[:, 0])[0, 1] for series in part.T] for part in x])


def test_weighted_means_leave_gaps_out(lib):
    found = tw.weighted_mean(lib.put(np.array([4, 8, np.nan])), [1, 3], skip_nan=True, device=lib.device)
    assert_array_equal(lib.get(found), [7, 8])


def test_labels_pass_through_and_nullable_columns_roll():
    frame = pd.DataFrame(
        {
            "day": pd.date_range("2024-01-01", periods=3, tz="UTC"),
            "gap": pd.array([1, None, 4], dtype="Int64"),
            "name": ["a", "b", None],
            "big": [2**60, 1, 2],
            "kind": pd.Categorical([1, 2, 1]),
            "money": [Decimal("1.5"), Decimal(2), None],
            "flag": [True, True, False],
        },
        index=[7, 7, 5],
    )
    expected = frame.iloc[1:].assign(gap=[1.0, 4.0], big=[2**60 + 1, 3], money=[3.5, 2.0], flag=[2, 1])
    same(tw.window_sum(frame, 2, skip_nan=True), expected)
    with pytest.raises(ValueError, match=r"2\^53"):
        tw.window_sum(frame, 2, align="trailing")
    expected = pd.Series([np.nan, 3, 2], name="n")
    pd.testing.assert_series_equal(tw.window_max(x=pd.Series([3, 1, 2], name="n"), width=2, align="trailing"), expected)
    same(tw.window_sum(pd.DataFrame([["x", 1, 2.5, 4]]), 2, axis=1), pd.DataFrame([["x", 3.5, 6.5]], columns=[0, 2, 3]))


def test_polars_gives_polars():
    pl = pytest.importorskip("polars")
    frame = pl.DataFrame({"name": ["a", "b", "c"], "x": [1, None, 4], "y": [1.0, 3.0, 7.0]})
    assert tw.window_var(frame, 2).to_dict(as_series=False) == {"name": ["b", "c"], "x": [None] * 2, "y": [2.0, 8.0]}
    assert tw.window_sum(frame["x"], 2, align="trailing", skip_nan=True).equals(pl.Series("x", [1.0, 1.0, 4.0]))
    assert tw.window_cov(frame, frame["y"], 2)["y"].to_list() == [2.0, 8.0]
    with pytest.raises(ValueError, match="labels"):
        tw.window_corr(frame, frame.reverse(), 2)


def test_bad_arguments():
    x = prices()
    for other in (x[::-1], x.a[1:], x[["b", "a", "c"]]):
        with pytest.raises(ValueError, match="labels"):
            tw.window_corr(x, other, 5)
    with pytest.raises(TypeError, match="no column of numbers"):
        tw.window_std(pd.Series(["a", "b"]), 2)
    with pytest.raises(TypeError, match="'b' has text among its numbers"):
        tw.window_sum(pd.DataFrame({"a": [1, 2, 3], "b": [1.5, "n/a", 2.5]}), 2)
    with pytest.raises(ValueError, match="exactly one"):
        tw.ewm_mean([1.0], alpha=0.5, span=3)
    with pytest.raises(ValueError, match="ddof"):
        tw.window_var([1.0, 2.0], 2, -1)
    with pytest.raises(ValueError, match=r"2\^53"):
        tw.window_var([2**60, 2**60 + 1], 2)
