"""Direct computations that share no code with the product, and planted data."""

import numpy as np
import pandas as pd


def planted(sizes, ticks, seed=0, loading=0.8, noise_streams=0, start="2024-01-01", freq="min"):
    """Streams named c<cluster>_<member> that follow one signal per cluster, then unrelated ones."""
    rng = np.random.default_rng(seed)
    columns = {}
    for cluster, size in enumerate(sizes):
        signal = rng.standard_normal(ticks)
        for member in range(size):
            columns[f"c{cluster}_{member:02}"] = loading * signal + (
                1 - loading**2
            ) ** 0.5 * rng.standard_normal(ticks)
    columns |= {f"noise_{i:02}": rng.standard_normal(ticks) for i in range(noise_streams)}
    return pd.DataFrame(columns, pd.date_range(start, periods=ticks, freq=freq, name="time", unit="ns"))


def with_gaps(frame, share, seed=0):
    return frame.mask(np.random.default_rng(seed).random(frame.shape) < share)


def pearson(x, y, weights=None):
    """Two passes, in extended precision, over the ticks that both have."""
    weights = np.ones(len(x)) if weights is None else weights
    shared = np.isfinite(x) & np.isfinite(y)
    x, y, weights = (np.asarray(a)[shared].astype(np.longdouble) for a in (x, y, weights))
    if len(x) < 3 or x.min() == x.max() or y.min() == y.max():
        return np.nan
    x, y = x - x[-1], y - y[-1]
    x, y = x - np.average(x, weights=weights), y - np.average(y, weights=weights)
    return float((weights * x * y).sum() / np.sqrt((weights * x * x).sum() * (weights * y * y).sum()))


def assert_correlations(assignments, series, weigh=None):
    """Every reported correlation is within 1e-6 of `pearson` on the transformed `series`."""
    checked = 0
    for (start, end), rows in assignments.groupby(["window_start", "window_end"]):
        window = series.loc[start:end]
        weights = weigh(window.index) if weigh else None
        assert set(rows.stream) == set(window.columns[np.isfinite(window).any()])
        rows = rows[rows.cluster.notna()]
        columns = dict(zip(window.columns, window.to_numpy().T, strict=True))
        expected = [
            pearson(columns[s], columns[m], weights) for s, m in zip(rows.stream, rows.medoid, strict=True)
        ]
        np.testing.assert_allclose(rows.correlation, expected, rtol=0, atol=1e-6)
        checked += len(rows)
    assert checked


def groups_of(assignments):
    """One window's clusters, as sets of names."""
    return {frozenset(rows.stream) for _, rows in assignments.groupby("cluster")}


def planted_groups(names):
    return {
        frozenset(n for n in names if n.split("_")[0] == prefix)
        for prefix in {n.split("_")[0] for n in names}
    }


TABLES = ("assignments", "clusters", "windows", "events", "latest")


def in_order(table):
    keys = [
        key for key in ("group", "as_of", "kind", "stream", "cluster", "previous_cluster") if key in table
    ]
    return table.sort_values(keys).reset_index(drop=True)


def read_tables(folder):
    return {name: pd.read_parquet(folder / name) for name in TABLES}


def assert_same_tables(left, right, names=TABLES):
    for name in names:
        pd.testing.assert_frame_equal(in_order(left[name]), in_order(right[name]), check_exact=True, obj=name)
