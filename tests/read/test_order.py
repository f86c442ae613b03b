"""Sorting and merging, against pandas, with limits so small that every path is taken."""

import numpy as np
import pandas as pd
import pytest

import beam_correl
from beam_correl.read.sort import stable_order
from tests.read.support import assert_same, clean, melt, notes, opened, read


@pytest.mark.parametrize("span", [3, 2**40, 2**63 - 1])
def test_stable_order(span):
    rng = np.random.default_rng(0)
    keys = rng.choice(rng.integers(-span, span, 50), 5000) // 2 * 2 - rng.integers(0, 2, 5000)
    np.testing.assert_array_equal(stable_order(keys), np.argsort(keys, kind="stable"))


@pytest.mark.parametrize("seed", range(12))
def test_any_order_split_and_format_gives_one_result(tmp_path, tiny_batches, seed):
    rng = np.random.default_rng(seed)
    streams, ticks = rng.choice([3, 40]), rng.choice([60, 5000])
    rows = pd.DataFrame(
        {
            "time": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(ticks, size=1500), "s"),
            "stream": [f"s{i}" for i in rng.integers(streams, size=1500)],
            "value": np.where(rng.random(1500) < 0.05, np.nan, rng.integers(1000, size=1500) / 4),
        }
    )
    rows = rows.sort_values(["time", "stream"][seed % 2], kind="stable") if seed % 3 else rows
    for i, (a, b) in enumerate([(0, 400), (400, 900), (900, 1500)]):
        part, path = rows[a:b], tmp_path / f"part-{8 + i}"
        if (seed + i) % 3 == 0:
            part.to_parquet(path, row_group_size=90, index=False)
        elif (seed + i) % 3 == 1:
            part.to_csv(path, index=False)
        else:
            part.to_json(path, orient="records", lines=True, date_format="iso")
    assert_same(read(tmp_path, keep_last=True), rows.groupby(["time", "stream"]).value.last().unstack())
    if repeats := rows.dropna().duplicated(["time", "stream"]).sum():
        assert f"dropped {repeats:,} earlier" in notes(tmp_path, keep_last=True)


@pytest.mark.parametrize("form", ["csv", "parquet"])
@pytest.mark.parametrize("order", ["sorted", "reversed", "shuffled"])
def test_wide_rows_in_any_order(tmp_path, tiny_batches, form, order):
    wide = clean(600, step="min")
    rows = {"sorted": wide, "reversed": wide[::-1], "shuffled": wide.sample(frac=1, random_state=0)}[order]
    rows.to_csv(tmp_path / "a") if form == "csv" else rows.to_parquet(tmp_path / "a", row_group_size=50)
    assert_same(read(tmp_path), wide)


def test_batches_are_bounded_and_progress_rises(tmp_path, tiny_batches):
    melt(clean(2000, step="min")).sample(frac=1, random_state=0).to_parquet(
        tmp_path / "a", row_group_size=500
    )
    with opened(tmp_path) as archive:
        seen = [(len(batch), archive.progress) for _, batch in archive.batches()]
    sizes, progress = zip(*seen, strict=True)
    assert max(sizes) < 150
    assert (np.diff(progress) > 0).all()
    assert progress[-1] == pytest.approx(1)


def sales():
    """Many share a second, and some a price too."""
    rng = np.random.default_rng(0)
    times = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.sort(rng.integers(600, size=3000)), "s")
    return pd.DataFrame(
        {"time": times, "stream": rng.choice(list("abc"), 3000), "value": rng.integers(1, 4, 3000)}
    )


@pytest.mark.parametrize("parts", [[(0, 600)], [(0, 300), (300, 600)], [(0, 400), (100, 600), (0, 600)]])
def test_bucketed_rows_all_count_but_for_what_files_repeat(tmp_path, tiny_batches, parts):
    rows = sales()
    seconds = (rows.time - rows.time.min()).dt.seconds
    for i, part in enumerate(parts):
        rows[seconds.between(*part, inclusive="left")].to_csv(tmp_path / f"{i}.csv", index=False)
    with opened(tmp_path) as archive:
        batches = [batch.rows() for _, batch in archive.batches(bucketed=True)]
    found = [
        (t, b.streams[c], v) for b in batches for t, c, v in zip(b.times, b.codes, b.values, strict=True)
    ]
    assert sorted(found) == sorted((row.time.value, row.stream, row.value) for row in rows.itertuples())
    assert "all count" in " ".join(archive.notes)


@pytest.mark.parametrize("keep_last", [False, True])
def test_resampling_sums_every_row_unless_the_last_is_to_be_kept(keep_last):
    rows = sales()
    kept = rows.drop_duplicates(["time", "stream"], keep="last") if keep_last else rows
    sums = kept.groupby([kept.time.dt.floor("20s"), "stream"]).value.sum().unstack()
    found = beam_correl.cluster(rows, horizon=30, resample="20s", aggregate="sum", keep_last=keep_last)
    assert found.neighbours().correlation.max() == pytest.approx(
        sums.corr().replace(1, -1).max().max(), abs=1e-6
    )


@pytest.mark.parametrize("keys", [["stream"], ["host", "stream"]])
@pytest.mark.parametrize("order", ["time", "stream", "value"])
def test_names_are_known_again_from_chunk_to_chunk(keys, order, tmp_path, monkeypatch):
    monkeypatch.setattr("beam_correl.read.vocabulary._FEW_NAMES", 3)
    rng = np.random.default_rng(0)
    rows = pd.MultiIndex.from_product([range(60), range(90)], names=["time", "n"]).to_frame(index=False)
    rows = rows[(rows.n < 30 + rows.time) & (rng.random(len(rows)) < 0.9)]
    rows = rows.assign(
        host="h" + (rows.n % 2).astype(str), stream="s" + rows.n.astype(str), value=rng.random(len(rows))
    )
    spelt = rows.assign(stream=rows.stream.where(rows.time % 7 > 0, rows.stream + " "))
    spelt[["time", *keys, "value"]].sort_values(order).to_parquet(
        tmp_path / "rows.parquet", row_group_size=70
    )
    with opened(tmp_path / "rows.parquet", stream_column=keys) as archive:
        found = [batch.rows() for _, batch in archive.batches()]
    values = {
        (t, one.streams[c]): v
        for one in found
        for t, c, v in zip(one.times, one.codes, one.values, strict=True)
    }
    assert values == dict(
        zip(zip(rows.time, rows[keys].agg("/".join, axis=1), strict=True), rows.value, strict=True)
    )
