"""`show --changes`, and its form in Python."""

import json

import numpy as np
import pandas as pd
import pytest

from beam_correl import InputError, cluster
from tests.reference import planted

OPTIONS = ["--horizon", "12h", "--segment", "1h", "--transform", "none", "--no-report"]


@pytest.fixture(scope="module")
def frame():
    """Sixty streams fall silent one after another at 16:00, and all the rest move as one from 06:00 next day."""
    frame = planted([30] * 4, 36 * 60, loading=0.7)
    for place, name in enumerate(frame.columns[::-2]):
        frame.loc[frame.index[16 * 60 + place // 2 : 19 * 60], name] = np.nan
    frame.iloc[30 * 60 :] += 1.5 * np.random.default_rng(1).standard_normal((360, 1))
    return frame


@pytest.fixture
def folder(frame, command, tmp_path):
    frame.to_parquet(tmp_path / "in.parquet")
    command("cluster", tmp_path / "in.parquet", *OPTIONS, "--output", tmp_path / "out")
    return tmp_path / "out"


def test_many_events_of_one_cause_are_one_line_below_those_of_clusters(folder, command):
    assert pd.read_parquet(folder / "events").kind.eq("silent").sum() == 60
    _, shift, silence = command("show", folder, "--changes").splitlines()
    assert "2024-01-02T06:00:00" in shift
    assert "the mean correlation rose" in shift
    assert "60 streams went silent, and recovered: c3_27, c3_29, c3_23, c3_25," in silence


def test_a_range_or_a_stream_narrows_them_and_python_agrees(folder, frame, command):
    def kinds(*words):
        return [
            row["kind"]
            for row in json.loads(command("show", folder, "--changes", "--format", "json", *words))
        ]

    assert kinds("--from", "2024-01-02") == ["shifted"]
    assert kinds("--until", "2024-01-01") == ["silent"]
    assert "silent" not in kinds("--stream", "c0_00")
    assert "No changes" in command("show", folder, "--changes", "--from", "2025")
    assert "c3_27, c3_29" in command("show", folder, "--changes", "--format", "csv")

    result = cluster(frame, horizon="12h", segment="1h", transform="none")
    assert result.changes().kind.tolist() == kinds()
    (silence,) = result.changes(until=pd.Timestamp("2024-01-01 23:00")).itertuples()
    assert (silence.onset, silence.events, len(silence.streams)) == (frame.index[16 * 60], 120, 60)
    with pytest.raises(InputError, match="after"):
        result.changes(start="2024-01-02", until="2024-01-01")


def test_groups_are_told_apart(frame):
    rows = frame.iloc[:, ::5].stack().rename("value").rename_axis(["time", "stream"]).reset_index().dropna()
    rows = pd.concat([rows.assign(site="east"), rows[rows.time < frame.index[15 * 60]].assign(site="west")])
    result = cluster(rows, horizon="12h", segment="1h", group_column="site", transform="none")
    assert set(result.changes().group) == {"east"}
    assert result.changes(group="west").empty
    with pytest.raises(InputError, match="no group"):
        result.changes(group="north")


@pytest.mark.parametrize("words", [["--from", "2024"], ["--changes", "--at", "2024"]])
def test_options_that_do_not_go_together_are_refused(words, folder, command):
    assert "--changes" in command("show", folder, *words, status=2)
