"""The guides' commands run, and print the lines that the guides show."""

import runpy
import shlex
from pathlib import Path

import pytest

GUIDES = Path(__file__).parents[1] / "docs" / "guides"


def sessions(page):
    """Each command of a page, with the lines shown after it."""
    for block in page.read_text().split("```console\n")[1:]:
        for session in block.partition("```")[0].split("$ beam-correl ")[1:]:
            line, *shown = session.splitlines()
            yield shlex.split(line), shown


@pytest.mark.parametrize("guide", ["portfolio", "servers", "sensors", "../preparing"])
def test_a_guide_is_true(guide, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "100")
    runpy.run_path(GUIDES / "samples.py", run_name="__main__")
    steps = list(sessions(GUIDES / f"{guide}.md"))
    assert len(steps) > 1
    for words, shown in steps:
        printed = command(*words).splitlines()
        assert [line for line in shown if line not in printed] == []


def test_the_backtest_prints_what_the_guide_shows(capsys):
    held = runpy.run_path(GUIDES / "backtest.py")["held"]
    assert capsys.readouterr().out in (GUIDES / "portfolio.md").read_text()
    for choices in held.values():
        assert [weights.sum() for weights in choices.values()] == pytest.approx([1] * len(choices))
