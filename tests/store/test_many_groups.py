"""Many groups share their files."""

import pandas as pd
import pytest

import beam_correl
from beam_correl.store.run import Run
from tests.reference import assert_same_tables, planted, read_tables

OPTIONS = {"horizon": 60, "segment": 20, "group_column": "site"}
FRAMES = {f"site {i}": planted([3, 3], 200, seed=i) for i in range(12)}
ROWS = pd.concat(FRAMES, names=["site"]).rename_axis(columns="stream").stack().rename("value").reset_index()
TIMES = FRAMES["site 0"].index


@pytest.fixture(scope="module")
def whole():
    return beam_correl.cluster(ROWS, **OPTIONS)


def test_a_job_in_pieces_has_few_files_and_the_same_tables(whole, tmp_path):
    few = ROWS.site < "site 2"
    for rows in ROWS[few & (ROWS.time < TIMES[90])], ROWS[ROWS.time < TIMES[130]], ROWS[few], ROWS:
        result = beam_correl.cluster(rows, output=tmp_path, resume=True, **OPTIONS)
    assert_same_tables(read_tables(tmp_path), whole)
    assert len(pd.read_parquet(tmp_path / "transforms")) == 12 * 6
    assert result.windows.groupby("group").as_of.is_monotonic_increasing.all()
    assert len(list((tmp_path / "_checkpoint").iterdir())) < 8
    assert len(list((tmp_path / "latest").iterdir())) == 2
    assert sum(path.name.startswith("many") for path in (tmp_path / "assignments").iterdir()) == 1
    assert len(result.correlations(group="site 7")) == 6


def test_windows_that_no_checkpoint_covers_are_not_doubled(whole, tmp_path, monkeypatch):
    beam_correl.cluster(ROWS[ROWS.time < TIMES[90]], output=tmp_path, **OPTIONS)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Run, "save", lambda *_: 1 / 0)
        beam_correl.cluster(ROWS, output=tmp_path, resume=True, **OPTIONS)
    beam_correl.cluster(ROWS, output=tmp_path, resume=True, **OPTIONS)
    assert_same_tables(read_tables(tmp_path), whole)


def test_one_group_s_revision_leaves_the_others_rows(whole, tmp_path):
    wrong = ROWS.copy()
    wrong.loc[(wrong.site == "site 5") & (wrong.time == TIMES[125]), "value"] += 1
    for stop in 140, 160:
        beam_correl.cluster(wrong[wrong.time < TIMES[stop]], output=tmp_path, resume=True, **OPTIONS)
    result = beam_correl.cluster(ROWS, output=tmp_path, resume=True, **OPTIONS)
    columns = ["group", "as_of", "stream", "cluster", "correlation"]
    pd.testing.assert_frame_equal(result.assignments[columns], whole.assignments[columns], atol=1e-6)
    assert not [note for note in result.notes if "lacks" in note]


@pytest.mark.parametrize("keep", [[], ["--keep", "30min"]])
def test_a_follower_goes_on_from_shared_files(keep, whole, tmp_path, command, monkeypatch):
    beam_correl.cluster(ROWS[ROWS.time < TIMES[90]], output=tmp_path / "out", **OPTIONS)
    (tmp_path / "rest.csv").write_text(ROWS[ROWS.time >= TIMES[90]].sort_values("time").to_csv(index=False))
    with open(tmp_path / "rest.csv") as rest:
        monkeypatch.setattr("sys.stdin", rest)
        command(
            "cluster",
            "-",
            "--follow",
            "--group-column",
            "site",
            "--output",
            tmp_path / "out",
            "--resume",
            *keep,
        )
    tables = read_tables(tmp_path / "out")
    assert_same_tables(tables, whole, ["latest"] if keep else tables)
    assert (tables["windows"].as_of.min() > TIMES[90]) == bool(keep)
