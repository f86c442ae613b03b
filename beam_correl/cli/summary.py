"""The closing summary of `cluster`."""

import shlex

from beam_correl.cli.text import cluster_lines, printable, wrapped
from beam_correl.store.outcome import Outcome, counted
from beam_correl.store.tables import to_table

_MOST_GROUPS = 5
_MOST_CLUSTERS = 20
_MOST_MEMBERS = 30
_TRANSFORMED = {"none": "values", "diff": "differences", "log-return": "log-returns", "rate": "rates"}


def print_summary(outcome: Outcome, notes: list[str], location: str) -> None:
    print(
        f"Wrote {counted(outcome.windows, 'window')} and {counted(outcome.events, 'event')} to {printable(location)}"
    )
    groups = sorted(outcome.latest, key=lambda group: group or "")
    for group in groups[:_MOST_GROUPS]:
        result = outcome.latest[group]
        span = f"{result.clock.format(result.start)} to {result.clock.format(result.end)}"
        title = "Latest clusters" if group is None else f"Latest clusters of {group}"
        kind = ", provisional: the newest segment is incomplete" if result.is_provisional else ""
        print()
        print(printable(f"{title}, from the {_TRANSFORMED[outcome.options.transform]} of {span}{kind}"))
        rows = to_table("latest", [(None, result)], result.clock, grouped=False)
        columns = rows.select(["stream", "cluster", "medoid", "strength", "status"])
        print(*cluster_lines(columns.to_pylist(), _MOST_CLUSTERS, _MOST_MEMBERS), sep="\n")
    if len(groups) > _MOST_GROUPS:
        print(f"\n... and {counted(len(groups) - _MOST_GROUPS, 'more group')}")
    print()
    for note in notes:
        print(wrapped(note, hanging="  "))
    if groups:
        print(printable(f"See more with: beam-correl show {shlex.quote(location)}"))
