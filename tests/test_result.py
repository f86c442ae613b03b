"""Matrices, trees and neighbours for any window, and a daily job from Python."""

import pickle
import subprocess
import sys
from itertools import pairwise

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.cluster import hierarchy as scipy_hierarchy
from scipy.spatial.distance import squareform
from sklearn.metrics import adjusted_rand_score

from beam_correl import InputError, cluster, open_results
from beam_correl.model import hierarchy
from tests.reference import assert_same_tables, planted, read_tables, with_gaps

FRAME = planted([6, 5, 4], 310)
DAYS = {"horizon": 120, "segment": 20}


@pytest.mark.parametrize("sizes", [[4, 4], [30, 30]], ids=["dense", "factor"])
@pytest.mark.parametrize("gaps", [0, 0.1])
def test_matrices_of_any_window_match_pandas(sizes, gaps):
    frame = with_gaps(planted(sizes, 310), gaps) * 1e3 + 1e7
    frame.iloc[:190, 0] = np.nan
    result = cluster(frame, **DAYS)
    for at, rows in (None, frame[180:]), (frame.index[139], frame[20:140]), (frame.index[215], frame[80:200]):
        rows = rows.loc[:, 2 * rows.count() >= len(rows)]
        pd.testing.assert_frame_equal(result.correlations(at), rows.corr(), atol=1e-9, check_names=False)
        pd.testing.assert_frame_equal(result.covariances(at), rows.cov(), rtol=1e-6, check_names=False)
    near = result.neighbours("c0_01", top=1, at=frame.index[139])
    assert near.correlation[0] == pytest.approx(frame[20:140].corr().c0_01.nlargest(2).iloc[1], abs=1e-6)


def test_matrices_are_of_transformed_and_fading_values():
    prices = 100 * np.exp(FRAME.cumsum() / 100)
    found = cluster(prices, attenuation=0.98, **DAYS).covariances(prices.index[239], streams="c1*")
    returns = np.log(prices).diff()[120:240].filter(like="c1")
    np.testing.assert_allclose(found, returns.ewm(alpha=0.02).cov()[-5:], rtol=1e-6)


def test_windows_of_time_with_a_pause_in_a_group():
    rows = FRAME.drop(FRAME.index[100:170]).stack().rename_axis(["time", "stream"]).rename("value")
    rows = pd.concat({"east": rows, "west": -rows}, names=["site"]).reset_index()
    result = cluster(pl.from_pandas(rows), horizon="2h", segment="20min", group_column="site")
    found = result.correlations(FRAME.index[225], group="west").to_pandas().iloc[:, 1:]
    np.testing.assert_allclose(found, FRAME[170:220].corr(), atol=1e-9)
    with pytest.raises(InputError, match="Name one"):
        result.correlations()


@pytest.mark.parametrize("at", [None, FRAME.index[200]])
def test_the_tree_gives_the_clusters_and_its_cuts_nest(at):
    result = cluster(FRAME.assign(flat=1.0), **DAYS)
    tree, labels = result.linkage(at), result.labels(at=at)
    rows = result.latest if at is None else result.assignments.query("window_end == @FRAME.index[199]")
    assert labels.to_dict() == rows.dropna(subset="cluster").set_index("stream").cluster.to_dict()
    assert labels.index.equals(result.correlations(at).index)
    assert scipy_hierarchy.is_valid_linkage(tree) and scipy_hierarchy.is_monotonic(tree)
    assert adjusted_rand_score(scipy_hierarchy.fcluster(tree, 3, "maxclust"), labels) == 1
    cuts = [result.labels(k, at) for k in (1, 2, 3, 7, 15)]
    assert [one.nunique() for one in cuts] == [1, 2, 3, 7, 15]
    for coarse, fine in pairwise(cuts):
        assert coarse.groupby(fine).nunique().eq(1).all()


@pytest.mark.parametrize("seed", range(5))
def test_a_tree_is_average_linkage_and_keeps_even_senseless_clusters(seed):
    rng = np.random.default_rng(seed)
    distances = 1 - np.corrcoef(rng.standard_normal((30, 12)))
    expected = scipy_hierarchy.linkage(squareform(distances, checks=False), "average")
    np.testing.assert_allclose(hierarchy.linkage(distances, np.zeros(30)), expected)
    clusters = rng.integers(4, size=30)
    tree = hierarchy.linkage(distances, clusters)
    assert scipy_hierarchy.is_valid_linkage(tree) and scipy_hierarchy.is_monotonic(tree)
    for k in range(1, 31):
        assert adjusted_rand_score(hierarchy.cut(tree, k), scipy_hierarchy.fcluster(tree, k, "maxclust")) == 1
    assert adjusted_rand_score(hierarchy.cut(tree, 4), clusters) == 1


def test_what_cannot_be_answered_is_refused(monkeypatch):
    frame = FRAME.copy()
    result = cluster(frame, **DAYS)
    with pytest.raises(InputError, match="No window ends by"):
        result.correlations(frame.index[50])
    with pytest.raises(InputError, match="from 1 to 15"):
        result.labels(16)
    frame.iloc[100, 3] += 5
    with pytest.raises(InputError, match="has changed"):
        result.correlations(frame.index[150])
    monkeypatch.setattr("beam_correl.store.results.MAX_MATRIX_STREAMS", 10)
    with pytest.raises(InputError, match="limit of 10"):
        result.linkage()


def test_a_daily_job_gives_the_commands_folder(command, tmp_path):
    cluster(FRAME[:150], output=tmp_path / "daily", resume=True, **DAYS)
    with pytest.raises(InputError, match="resume"):
        cluster(FRAME, output=tmp_path / "daily", **DAYS)
    result = cluster(FRAME[140:], output=tmp_path / "daily", resume=True)
    FRAME.rename_axis("time").to_parquet(tmp_path / "all.parquet")
    command(
        "cluster", tmp_path / "all.parquet", "--horizon", 120, "--segment", 20, "--output", tmp_path / "once"
    )
    assert_same_tables(read_tables(tmp_path / "once"), result)
    assert (tmp_path / "daily" / "report.html").exists()

    stored = open_results(tmp_path / "once")
    assert_same_tables(read_tables(tmp_path / "daily"), stored)
    assert stored.options == result.options
    np.testing.assert_allclose(stored.correlations(), FRAME[180:].corr(), atol=1e-9)
    for one in stored, result:
        with pytest.raises(InputError, match="latest window only"):
            one.correlations(FRAME.index[150])
    script = "import sys, beam_correl; beam_correl.open_results(sys.argv[1]).linkage(); print(*sys.modules)"
    assert "apache_beam" not in subprocess.check_output(
        [sys.executable, "-c", script, tmp_path / "once"], text=True
    )


def test_too_little_input_overwrites_nothing(tmp_path):
    before = cluster(FRAME, output=tmp_path, **DAYS)
    with pytest.raises(InputError):
        cluster(FRAME[:5], output=tmp_path, overwrite=True, **DAYS)
    assert_same_tables(read_tables(tmp_path), before)


def test_a_result_pickles(tmp_path):
    result = cluster(FRAME, **DAYS)
    copy = pickle.loads(pickle.dumps(result))
    assert copy.events.equals(result.events)
    assert copy.correlations(FRAME.index[200]).equals(result.correlations(FRAME.index[200]))
    assert copy.neighbours().equals(result.neighbours())
    copy.save_report(tmp_path / "report.html")


def test_figures_show_the_window_and_keep_names_as_text(tmp_path):
    frame = FRAME.rename(columns={"c0_00": "<a href=x>"})
    result = cluster(frame, **DAYS)
    order = result.labels().index[scipy_hierarchy.leaves_list(result.linkage())]
    labels = [name.replace("<", "&lt;").replace(">", "&gt;") for name in order]

    (cells,) = result.plot.heatmap().data
    assert list(cells.x) == labels
    np.testing.assert_allclose(cells.z, frame[180:][order].corr(), atol=1e-9)
    dendrogram = result.plot.dendrogram()
    assert list(dendrogram.layout.xaxis.ticktext) == labels
    assert sorted(y for line in dendrogram.data for y in line.y[1::5]) == result.linkage()[:, 2].tolist()
    curve = next(line for line in result.plot.curves(frame.index[200]).data if line.name == "c1_00")
    values = frame.c1_00[80:200]
    np.testing.assert_allclose(curve.y, (values - values.mean()) / values.std(ddof=0))
    assert [set(line.y) for line in result.plot.timeline().data] == [{6}, {5}, {4}]
    dendrogram.write_html(tmp_path / "tree.html")
    assert "<a href=x>" not in (tmp_path / "tree.html").read_text(encoding="utf-8")
