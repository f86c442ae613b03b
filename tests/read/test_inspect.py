from argparse import ArgumentParser

import pandas as pd

from beam_correl.cli import inspect
from tests.read.support import clean, melt


def report(capsys, path, *options):
    parser = ArgumentParser()
    inspect.add_arguments(parser)
    inspect.run(parser.parse_args([str(path), *options]))
    return capsys.readouterr().out


def test_describes_a_wide_file(save, capsys):
    wide = clean(step="B")
    text = report(capsys, save(wide.assign(weather="fine").to_csv()))
    for part in ("wide", "3: 'a', 'b', 'c'", "2024-01-01 to 2024-02-23, 40 ticks", "usually 1d, at most 3d"):
        assert part in text
    assert f"{wide.isna().mean(axis=None):.1%} of values" in text
    assert "'weather'" in text
    assert "--resample" not in text


def test_suggests_a_length_that_suits_the_slow_streams(save, capsys):
    clocks = {"a": ("00:00:01", "15s"), "b": ("00:00:07", "15s"), "c": ("00:00:12", "60s")}
    rows = pd.concat(melt(clean(90, [name], f"2024-01-01 {at}", step)) for name, (at, step) in clocks.items())
    assert "--resample 1min" in report(capsys, save(rows.to_csv(index=False)))


def test_describes_each_group(save, capsys):
    rows = pd.concat([melt(clean(40)).assign(site="x"), melt(clean(25)).assign(site="y")])
    first, second = report(capsys, save(rows.to_csv(index=False)), "--group-column", "site").split("\n\n")[1:]
    assert "'x'" in first and "40 ticks" in first
    assert "'y'" in second and "25 ticks" in second
