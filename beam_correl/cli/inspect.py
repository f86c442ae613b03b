"""Show how an input is understood: its layout, streams, span, spacing and gaps, and windows to try."""

from argparse import ArgumentParser, Namespace
from collections import defaultdict
from collections.abc import Iterator

from beam_correl.cli.arguments import add_inputs, add_options, read_options
from beam_correl.cli.text import in_shell
from beam_correl.core import Clock, Length, listed, quoted
from beam_correl.core.series import short_names
from beam_correl.read.options import ReadOptions
from beam_correl.read.queries import open_input
from beam_correl.ticks.survey import ENOUGH_TICKS, Survey

_SHOWN_GROUPS = 10


def add_arguments(parser: ArgumentParser) -> None:
    add_inputs(parser)
    add_options(parser, ReadOptions, "reading the input")


def run(arguments: Namespace) -> None:
    surveys: dict[str | None, Survey] = defaultdict(Survey)
    with open_input(arguments.inputs, read_options(arguments, ReadOptions)) as archive:
        for group, batch in archive.batches():
            surveys[group].add(batch)
    lines = [*[("Files", f"{archive.file_count:,}")] * (not arguments.query), *archive.recipe.describe()]
    if column := archive.recipe.layout.group:
        lines.append(("Groups", f"{len(surveys):,}, by {quoted(column)}"))
    for group, survey in list(surveys.items())[:_SHOWN_GROUPS]:
        if group is not None:
            lines += [("", ""), ("Group", quoted(group))]
        lines += _describe_values(survey, archive.clock)
    lines += [("Note", in_shell(note)) for note in archive.notes]
    for label, text in lines:
        print(f"{label:<9}{text}".rstrip())


def _describe_values(survey: Survey, clock: Clock) -> Iterator[tuple[str, str]]:
    streams, short = survey.streams, short_names(survey.counts)

    def shown(name: str) -> str:
        return quoted(short.get(name, name))

    yield "Streams", f"{len(streams):,}: {listed(streams, 5, shown)}" if streams else "none with a value"
    if empty := [name for name, count in survey.counts.items() if not count]:
        yield "Empty", listed(empty, show=shown)
    if not streams:
        return
    yield "Span", f"{clock.format(survey.first)} to {clock.format(survey.last)}, {survey.ticks:,} ticks"
    if survey.ticks > 1:
        usual, longest = _step(survey.usual_step, clock), _step(survey.longest_step, clock)
        yield "Spacing", f"usually {usual}, at most {longest}"
    worst = min(streams, key=survey.counts.__getitem__)
    worst_share = 1 - survey.counts[worst] / survey.ticks
    gaps = f"{survey.gap_share:.1%} of values; most in {shown(worst)} ({worst_share:.1%})"
    yield "Gaps", gaps if worst_share else "none"
    if length := survey.suggested_resample(clock):
        yield "Advice", f"The streams are on their own clocks. Cluster them with --resample {length}."
    yield from _describe_windows(survey, clock)


def _describe_windows(survey: Survey, clock: Clock) -> Iterator[tuple[str, str]]:
    if not (windows := survey.suggested_windows(clock)):
        yield "Windows", "There are too few ticks to tell a correlation from chance."
        return
    horizon, segment, ticks = windows
    yield "Windows", f"Try --horizon {horizon} --segment {segment}."
    chance = f"correlations beyond {2 / ticks**0.5:.2f} stand out from chance"
    yield "", f"A window then has about {ticks:,} ticks, in which {chance}."
    if ticks < ENOUGH_TICKS:
        yield "", "A longer one would show weaker ties, but the data is too short to show it change."
    else:
        yield "", "A longer one shows weaker ties, and a shorter one notices change sooner."


def _step(size: int, clock: Clock) -> str:
    """A step between ticks, rounded if it is not a short whole number of some unit."""
    exact = str(Length(size, is_duration=clock is not Clock.TICKS))
    units = (unit for unit in ("d", "h", "min", "s", "ms", "us") if size >= _nanoseconds(unit))
    if clock is Clock.TICKS or len(exact) <= 5 or (unit := next(units, None)) is None:
        return exact
    return f"{round(size / _nanoseconds(unit), 1):g}{unit}"


def _nanoseconds(unit: str) -> int:
    return Length.parse(f"1{unit}", "unit").size
