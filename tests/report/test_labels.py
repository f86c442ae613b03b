"""The user's labels: reading them, matching them to streams, and keeping them."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

from beam_correl import InputError, open_results
from beam_correl.report.labels import Labels, read_sheet
from tests.reference import planted, read_tables
from tests.report.support import run, splitting, unpack

STREAMS = ["A", "B", "C", "7203"]
SHEET = pd.DataFrame(
    {
        "Name": ["Añejo, Inc.", "Bolt", "Crux", "Toyota", "Zed"],
        "Symbol": [*STREAMS, "Z"],
        "Sector": ["Café", "Café", "Cars", "Cars", "Cars"],
        "Listed": ["1990", "1990", "1990", "1949", "1949"],
    }
)
WRITERS = {
    "a.csv": lambda path: SHEET.to_csv(path, index=False),
    "cp1252.csv": lambda path: SHEET.to_csv(path, index=False, sep=";", encoding="cp1252"),
    "utf-16.txt": lambda path: SHEET.to_csv(path, index=False, sep="\t", encoding="utf-16"),
    "titled.csv": lambda path: path.write_text("Our sectors\n\n" + SHEET.to_csv(index=False), "utf-8"),
    "a.csv.gz": lambda path: SHEET.to_csv(path, index=False),
    "a.xlsx": lambda path: SHEET.replace("7203", 7203).to_excel(path, index=False),
    "a.parquet": lambda path: SHEET.astype({"Listed": int}).to_parquet(path),
    "a.json": lambda path: SHEET.to_json(path, orient="records"),
}


def only_group(folder):
    return unpack(folder / "report.html")["groups"][0]


@pytest.mark.parametrize("name", WRITERS)
def test_a_sheet_gives_its_sectors_in_any_format(tmp_path, name):
    WRITERS[name](tmp_path / name)
    labels = Labels.of(read_sheet(tmp_path / name), [*STREAMS, "D"])
    assert labels.by_stream == {"A": "Café", "B": "Café", "C": "Cars", "7203": "Cars"}
    assert labels.note == (
        "4 of 5 streams have a label, from 'Sector'. No stream is named 'Z'. "
        "The label column could also be 'Listed'."
    )


def test_the_label_column_can_be_named_and_is_never_guessed_among_names(tmp_path):
    SHEET.assign(Sector=list("vwxyz"), Listed=list("vwxyz")).to_csv(tmp_path / "a.csv", index=False)
    assert Labels.of(read_sheet(tmp_path / "a.csv", "name"), STREAMS).by_stream["B"] == "Bolt"
    for column, message in (None, "not clear which of 'Name', 'Sector'"), ("Size", "no column 'Size'"):
        with pytest.raises(InputError, match=message):
            Labels.of(read_sheet(tmp_path / "a.csv", column), STREAMS)


def test_a_few_labels_give_no_agreement(command, tmp_path):
    run(command, splitting(), tmp_path / "out", "--no-report")
    (tmp_path / "few.csv").write_text("c0_00,a\nc0_01,a\nc2_00,b\n")
    assert "3 of 18 streams have a label" in command(
        "report", tmp_path / "out", "--stream-labels", tmp_path / "few.csv"
    )
    assert np.isnan(only_group(tmp_path / "out")["labels"]["agreement"]).all()


def test_labels_are_kept_for_later_runs(command, tmp_path):
    frame, output = splitting(), tmp_path / "out"
    run(command, frame[:300], output)
    (tmp_path / "labels.csv").write_text("".join(f"{name},{name[:2]}\n" for name in frame))
    command("report", output, "--stream-labels", tmp_path / "labels.csv")
    (tmp_path / "labels.csv").write_text("x,a\n")
    command("report", output, "--stream-labels", tmp_path / "labels.csv", status=2)
    run(command, frame, output, "--resume")
    assert only_group(output)["labels"]["agreement"][-1] == 1
    run(command, frame.add_prefix("other "), output, "--overwrite")
    assert (
        "were not used" in unpack(output / "report.html")["labelsNote"] and not only_group(output)["labels"]
    )


@pytest.mark.parametrize("layout", ["stream,label\n{}", "{}", "\ufeffStream;Label\n{}"])
def test_agreement_is_the_adjusted_rand_index(command, tmp_path, layout):
    frame = splitting()
    labels = {name: name[:2] for name in frame.columns[1:]} | {"c2_00": "c0"}
    lines = "\n".join(f"{name}{';' if ';' in layout else ','}{label}" for name, label in labels.items())
    (tmp_path / "labels.csv").write_text(layout.format(lines), "utf-8")
    run(command, frame, tmp_path / "out", "--no-report")
    command("report", tmp_path / "out", "--stream-labels", tmp_path / "labels.csv")
    rows = read_tables(tmp_path / "out")["assignments"].query("stream != 'c0_00'")
    expected = [
        adjusted_rand_score(some.stream.map(labels), some.cluster) for _, some in rows.groupby("as_of")
    ]
    np.testing.assert_allclose(only_group(tmp_path / "out")["labels"]["agreement"][:-1], expected)
    assert len(set(np.round(expected, 3))) > 1


@pytest.mark.parametrize(
    ("text", "message"),
    [("", "holds no labels"), ("x,a\n", "None of the labelled"), ("c0_00,a\nc0_00,b\n", "Row 2")],
)
def test_bad_labels_are_refused(command, tmp_path, text, message):
    run(command, planted([3, 3], 130), tmp_path / "out")
    (tmp_path / "labels.csv").write_text(text)
    assert message in command(
        "report", tmp_path / "out", "--stream-labels", tmp_path / "labels.csv", status=2
    )


def test_a_run_takes_labels_and_its_result_has_them(command, tmp_path):
    frame, labels = splitting(), tmp_path / "labels.csv"
    labels.write_text("host,site,rack\n" + "".join(f"{name},{name[-1]},{name[:2]}\n" for name in frame))
    printed = run(command, frame, tmp_path / "out", "--stream-labels", labels, "--label-column", "rack")
    assert "18 of 18 streams have a label, from 'rack'" in printed
    open_results(tmp_path / "out").save_report(tmp_path / "report.html")
    assert (
        only_group(tmp_path)["labels"]["names"]
        == only_group(tmp_path / "out")["labels"]["names"]
        == ["c0", "c1", "c2"]
    )
