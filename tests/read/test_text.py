"""CSV as people save it."""

import numpy as np
import pandas as pd
import pytest

from tests.read.support import assert_refused, assert_same, clean, melt, notes, read

WIDE = clean()
TEXT = WIDE.to_csv()
HEADER, BODY = TEXT.split("\n", 1)


def spelled(spell, **settings):
    return WIDE.map(spell, na_action="ignore").to_csv(**settings)


SAVED = {
    "windows": "\ufeff" + TEXT.replace("\n", "\r\n"),
    "old mac": TEXT.replace("\n", "\r"),
    "no last line end": TEXT.rstrip(),
    "tabs": WIDE.to_csv(sep="\t"),
    "bars": WIDE.to_csv(sep="|"),
    "decimal commas": WIDE.to_csv(sep=";", decimal=","),
    "quoted decimal commas": WIDE.to_csv(decimal=","),
    "separator line": "sep=;\n" + WIDE.to_csv(sep=";"),
    "all quoted": WIDE.to_csv(quoting=1),
    "spaces": TEXT.replace(",", ", "),
    "trailing separators": TEXT.replace("\n", ",,\n") + ",,,,,\n",
    "trailing separators below the header": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "title": "Quarterly report, draft,,\n,,,\n" + TEXT,
    "details": "Exported,2024-03-01\nRows,40\n" + TEXT,
    "comments": "# made by hand\n" + TEXT + "# end, 40\n",
    "commented header": "# " + TEXT,
    "units": HEADER + "\n,kg,m,s\n" + BODY,
    "groups above": ",Inside,,Outside\n" + TEXT,
    "totals": TEXT + "Total,1.5,2.5,3.5\n",
    "labelled row": HEADER + "\nTransform:,5,2,5\n" + BODY,
    "footer": TEXT + "\nCopyright 2024 the publisher\n",
    "joined by cat": WIDE[:20].to_csv() + WIDE[20:].to_csv(),
    "row numbers": WIDE.reset_index().to_csv(),
    "time last": WIDE.reset_index().iloc[:, ::-1].to_csv(index=False),
    "newest first": WIDE[::-1].to_csv(),
    "thousands commas": spelled("{:,.2f}".format),
    "thousands points": spelled(lambda x: f"{x:_.2f}".replace(".", ",").replace("_", "."), sep=";"),
    "accountant": spelled(lambda x: f"(${-x})" if x < 0 else f"${x}"),
    "true minus": spelled(lambda x: str(x).replace("-", "−")),
    **{
        f"gaps as {gap}": WIDE.to_csv(na_rep=gap)
        for gap in (".", "N/A", "null", "undefined", "#DIV/0!", " NA ")
    },
}


@pytest.mark.parametrize("way", SAVED)
def test_gives_the_clean_result(save, way):
    assert_same(read(save(SAVED[way])), WIDE)


@pytest.mark.parametrize("way", SAVED)
def test_gives_the_clean_result_across_blocks(save, tiny_batches, monkeypatch, way):
    monkeypatch.setattr("beam_correl.read.formats.delimited.BLOCK_BYTES", 60)
    assert_same(read(save(SAVED[way])), WIDE)


@pytest.mark.parametrize("gap", ["-200", "-200.0", "offline"])
def test_missing_names_a_sentinel(save, gap):
    assert_same(read(save(WIDE.to_csv(na_rep=gap)), missing=gap.removesuffix(".0")), WIDE)


def test_sentinel_in_float32():
    narrow = WIDE.astype("float32")
    assert_same(read(narrow.fillna(-99.99), missing=-99.99), narrow)


@pytest.mark.parametrize("line", [2, 3, 30, 41])
@pytest.mark.parametrize("column", [0, 1])
def test_stray_word_is_an_error_with_its_line(save, tiny_batches, line, column):
    rows = [row.split(",") for row in TEXT.splitlines()]
    rows[line - 1][column] = "oops"
    assert_refused([f"line {line}:", "'oops'"], save("\n".join(map(",".join, rows))))


def test_lines_are_counted_past_blanks_and_quoted_line_breaks(save):
    text = 'time,stream,value\n1,"two\nlines",1\n\n2,b,2\nsoon,b,3\n4,b,4\n5,b,4\n'
    assert_refused(["line 6:"], save(text))


def test_quoted_line_breaks_survive_the_cutting_of_blocks(save, tiny_batches):
    wide = clean(200, ("a\nb", 'say "c"', "d,e"))
    assert_same(read(save(melt(wide).to_csv(index=False))), wide)


def test_text_columns_are_skipped_and_named(save):
    path = save(WIDE.assign(weather=np.resize(["sun", "rain"], len(WIDE))).to_csv())
    assert_same(read(path), WIDE)
    assert "'weather'" in notes(path)


def test_a_comment_that_comes_late_is_still_text(save, tiny_batches):
    path = save(WIDE.assign(remark=[""] * 39 + ["checked"]).to_csv())
    assert_same(read(path), WIDE)
    assert "'remark'" in notes(path)


def test_doubtful_decimal_mark_is_refused_until_named(save):
    path = save("tick;a;b\n1;1,234;7\n2;2,345;8\n")
    assert_refused(["'1,234'", "--decimal"], path)
    assert list(read(path, decimal="comma").a) == [1.234, 2.345]
    assert list(read(path, decimal="point").a) == [1234, 2345]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_are_refused_until_named(save, encoding):
    wide = clean(streams=("Zürich", "Genève"))
    path = save(wide.to_csv().encode(encoding))
    assert_refused(["--encoding"], path)
    assert_same(read(path, encoding=encoding), wide)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", ["no rows"]),
        (HEADER + "\n", ["no rows"]),
        (TEXT + "2024-03-01,1.5\n", ["line 42", "2 fields"]),
        (TEXT + "2024-03-01,1,2,3,4\n", ["line 42", "5 fields"]),
        (TEXT + ",1,2,3\n", ["line 42", "no time"]),
        (TEXT.replace("a,b", "a,a"), ["more than one column", "'a'"]),
        ('time,value,stream\n1,1,a\n2,2,"a\n3,3,a\n4,4,a\n', ["line 3", "quote"]),
        ("time,stream,value\n1,a,1\n2,,2\n", ["line 3", "no name"]),
        ("when,a,b\nfirst,1.5,2\nsecond,2.5,3\n", ["--time-column"]),
    ],
)
def test_broken_files_are_refused(save, text, words):
    assert_refused(words, save(text))


def test_overlong_line_is_refused(save, tiny_batches, monkeypatch):
    monkeypatch.setattr("beam_correl.read.formats.lines.MAX_LINE_BYTES", 2**20)
    assert_refused(["line 42", "limit"], save(TEXT + "1," * 2**20))


def test_no_header(save):
    assert_same(read(save(BODY)), WIDE.set_axis(["column 2", "column 3", "column 4"], axis=1))


@pytest.mark.parametrize("names", [["7203", "6758", "9984"], ["0", "1", "2"]])
@pytest.mark.parametrize("by_ticks", [False, True])
def test_numbers_as_names(save, names, by_ticks):
    wide = (WIDE.reset_index(drop=True) if by_ticks else WIDE).set_axis(names, axis=1)
    assert_same(read(save(wide.to_csv())), wide)


def test_names_keep_their_spelling(save):
    wide = clean(streams=("007", "NA", "null", "1e3"))
    assert_same(read(save(melt(wide).to_csv(index=False))), wide)


def test_a_name_may_start_like_a_comment(save):
    wide = clean(streams=("# of users", "#general"))
    assert_same(read(save(melt(wide)[["stream", "time", "value"]].to_csv(index=False) + "The end\n")), wide)


def test_a_short_first_table_is_not_taken_for_a_preamble(save):
    short = WIDE[["a"]][:2]
    assert_same(read(save(short.to_csv() + "\nMore\n" + TEXT)), short)


def test_thousands_of_columns(save):
    wide = clean(30, [f"s{i}" for i in range(3000)])
    assert_same(read(save(wide.to_csv())), wide)


def test_sparse_first_rows_are_not_a_header(save):
    wide = WIDE.copy()
    wide.iloc[:3, 1:] = np.nan
    wide.iloc[0] = np.nan
    assert_same(read(save(wide.to_csv())), wide)
    assert_same(read(save(wide.reset_index(drop=True).to_csv())), wide.set_axis(pd.RangeIndex(40)))
