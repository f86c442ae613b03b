"""A resumed job whose input revises what it has had."""

import numpy as np
import pandas as pd
import pytest

import beam_correl
from beam_correl import InputError
from beam_correl.store.run import Run
from tests.reference import assert_same_tables, in_order, planted, read_tables

PRICES = 100 * np.exp(planted([5, 5, 4], 700, freq="D").cumsum() / 50)
OPTIONS = {"horizon": 120, "segment": 20}
KNOWN = 610  # ticks that the first run has; ten of them wait for their segment


def corrected(frame, tick):
    frame = frame.copy()
    frame.iloc[tick, 2] *= 1.2
    return frame


def split(frame, tick):
    """As it is before the history is adjusted."""
    frame = frame.copy()
    frame.iloc[:tick, 2] *= 3
    return frame


# What the first run saw, what is right, and the stream that differs.
KINDS = {
    "price": (corrected(PRICES, 555), PRICES, "c0_02"),
    "price that waits": (corrected(PRICES, 607), PRICES, "c0_02"),
    "oldest price": (corrected(PRICES, 490), PRICES, "c0_02"),
    "split": (split(PRICES, 570), PRICES, "c0_02"),
    "split today": (split(PRICES, KNOWN), PRICES, "c0_02"),
    "backfill": (PRICES.drop(columns="c1_03"), PRICES, "c1_03"),
    "dropped": (PRICES, PRICES.drop(columns="c2_00"), "c2_00"),
    "late row": (PRICES.drop(PRICES.index[560]), PRICES, "c0_00"),
    "removed row": (PRICES, PRICES.drop(PRICES.index[560]), "c0_00"),
}


@pytest.fixture(params=["kept", "not kept"])
def raw_values(request, monkeypatch):
    if request.param == "not kept":
        monkeypatch.setattr("beam_correl.ticks.feed.MOST_KEPT_VALUES", 0)
    return request.param


def assert_as_fresh(result, right, since, **options):
    fresh = beam_correl.cluster(right, **options)
    pd.testing.assert_frame_equal(result.correlations(), fresh.correlations(), atol=1e-9, rtol=0)
    assert result.windows.as_of.tolist() == fresh.windows.as_of.tolist()
    columns = ["as_of", "window_start", "stream", "medoid", "correlation", "strength", "status", "lag"]
    ours, theirs = (
        in_order(one.assignments[one.assignments.as_of >= since])[columns] for one in (result, fresh)
    )
    assert len(ours)
    pd.testing.assert_frame_equal(ours, theirs, atol=1e-6, rtol=0)


@pytest.mark.parametrize("kind", KINDS)
def test_a_revision_gives_a_fresh_run_s_correlations(kind, raw_values, tmp_path):
    first, right, stream = KINDS[kind]
    before = beam_correl.cluster(first[: PRICES.index[KNOWN - 1]], output=tmp_path, resume=True, **OPTIONS)
    result = beam_correl.cluster(right, output=tmp_path, resume=True)
    assert_as_fresh(result, right, PRICES.index[490], **OPTIONS)
    (note,) = (note for note in result.notes if note.startswith("Revised"))
    assert kind.endswith("row") or f"values of {stream} from" in note

    old = before.assignments[before.assignments.as_of < PRICES.index[490]]
    pd.testing.assert_frame_equal(result.assignments[: len(old)], old)
    assert result.assignments.groupby("stream").cluster.nunique().max() == 1
    again = beam_correl.cluster(right, output=tmp_path, resume=True)
    assert_same_tables(again, result)
    assert not [note for note in again.notes if "Revised" in note or "lacks" in note]


@pytest.mark.parametrize(
    "options",
    [
        {"horizon": "120d", "segment": "20d"},
        {"horizon": 120, "segment": 1},
        {"horizon": 40, "segment": 10, "resample": "3d", "aggregate": "last", "fill": 2},
        {**OPTIONS, "season": "1w", "clip": 4, "attenuation": 0.99},
        {**OPTIONS, "max_lag": 3, "absolute": True},
        {"horizon": 600, "segment": 100},
    ],
    ids=lambda options: " ".join(map(str, options.values())),
)
def test_whatever_the_options_and_twice_over(options, raw_values, tmp_path):
    beam_correl.cluster(corrected(split(PRICES, 570), 600)[:KNOWN], output=tmp_path, **options)
    beam_correl.cluster(corrected(PRICES, 600)[: KNOWN + 3], output=tmp_path, resume=True)
    result = beam_correl.cluster(PRICES[:630], output=tmp_path, resume=True)
    assert_as_fresh(result, PRICES[:630], PRICES.index[500], **options)


def test_the_newest_rows_are_enough_for_a_small_job(raw_values, tmp_path):
    beam_correl.cluster(corrected(PRICES, 597)[:KNOWN], output=tmp_path, **OPTIONS)
    if raw_values == "kept":
        result = beam_correl.cluster(PRICES[595:], output=tmp_path, resume=True)
    else:
        with pytest.raises(InputError, match="give all the input from") as refusal:
            beam_correl.cluster(PRICES[595:], output=tmp_path, resume=True)
        start = str(refusal.value).split("input from ")[1][:10]
        result = beam_correl.cluster(PRICES[start:], output=tmp_path, resume=True)
    assert_as_fresh(result, PRICES, PRICES.index[0], **OPTIONS)


def test_one_group_of_long_rows(tmp_path):
    def rows(first, second):
        sites = {"north": first, "south": second}
        return (
            pd.concat(sites, names=["site"])
            .rename_axis(columns="stream")
            .stack()
            .rename("value")
            .reset_index()
        )

    options = OPTIONS | {"group_column": "site"}
    beam_correl.cluster(rows(PRICES[:KNOWN], corrected(PRICES, 555)[:KNOWN]), output=tmp_path, **options)
    result = beam_correl.cluster(rows(PRICES[540:], PRICES[540:]), output=tmp_path, resume=True, **options)
    assert [note for note in result.notes if "Revised" in note and "c0_02" in note and "south" in note]
    fresh = beam_correl.cluster(rows(PRICES, PRICES), **options)
    np.testing.assert_allclose(*(in_order(one.assignments).correlation for one in (result, fresh)), atol=1e-6)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (corrected(PRICES, 600)[["c0_02"]], "lacks most of the streams"),
        (PRICES.drop(PRICES.index[520:560]), "give all the input"),
    ],
)
def test_input_that_may_be_a_mistake_is_refused_and_costs_nothing(given, words, raw_values, tmp_path):
    before = beam_correl.cluster(PRICES[:KNOWN], output=tmp_path, **OPTIONS)
    with pytest.raises(InputError, match=words):
        beam_correl.cluster(given, output=tmp_path, resume=True)
    assert_same_tables(read_tables(tmp_path), before)


def test_an_interrupted_revision_is_finished_by_the_next_run(tmp_path, monkeypatch):
    wrong = corrected(PRICES, 555)
    beam_correl.cluster(wrong[:KNOWN], output=tmp_path, **OPTIONS)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Run, "append", lambda *_: 1 / 0)
        beam_correl.cluster(PRICES, output=tmp_path, resume=True)
    assert pd.read_parquet(tmp_path / "windows").as_of.max() < PRICES.index[555]
    result = beam_correl.cluster(wrong[KNOWN:], output=tmp_path, resume=True)
    assert_as_fresh(result, wrong, PRICES.index[0], **OPTIONS)


@pytest.mark.parametrize("stop", [600, 700])
def test_options_of_the_search_may_change(stop, tmp_path):
    before = beam_correl.cluster(PRICES[:600], output=tmp_path, k=4, **OPTIONS)
    result = beam_correl.cluster(PRICES[:stop], output=tmp_path, resume=True, max_k=2)
    assert result.latest.cluster.nunique() == 2 and result.options.k is None
    pd.testing.assert_frame_equal(result.assignments[: len(before.assignments)], before.assignments)
    with pytest.raises(InputError, match="`max_lag` was not given"):
        beam_correl.cluster(PRICES, output=tmp_path, resume=True, max_lag=2)
