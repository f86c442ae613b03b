"""`beam-correl records`: cluster the rows of a table with one of the record-level algorithms."""

import tempfile
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from beam_correl.cli.arguments import add_inputs, add_options, read_options
from beam_correl.cli.process import import_beam
from beam_correl.cli.text import in_shell, progress_bar
from beam_correl.core import Floats, Group, InputError, Ints, Notes, listed
from beam_correl.read.files import find_files
from beam_correl.read.options import ReadOptions
from beam_correl.read.records import RecordReader, RecordSpill
from beam_correl.store.labels import LabelsFolder

if TYPE_CHECKING:  # these need numba, which --help must not
    from beam_correl.records import StreamClusterer
    from beam_correl.records.final import Clustering
    from beam_correl.records.fold import RecordBatch

_READING = ("group_column", "decimal", "encoding", "table")
_SAMPLED_ROWS = 500
_NOISY_SHARE = 0.3


def add_arguments(parser: ArgumentParser) -> None:
    add_inputs(parser)
    add = parser.add_argument
    add(
        "--algorithm",
        required=True,
        metavar="NAME",
        help="with --k: birch, stream, clustream, kap, streaming-kmeans; without: denstream, dstream, strap",
    )
    add("--k", type=int, metavar="N", help="the number of clusters")
    add("--output", required=True, metavar="DIR", help="the folder for the labels table")
    add("--overwrite", action="store_true", help="replace the labels in the folder")
    add(
        "--ignore", action="append", dest="exclude", metavar="COLUMN", help="a column or pattern to leave out"
    )
    add(
        "--set",
        action="append",
        default=[],
        dest="settings",
        metavar="NAME=VALUE",
        help="a parameter of the algorithm, such as epsilon=7 or seed=1; may be repeated",
    )
    add(
        "--order",
        choices=("given", "shuffled"),
        help="the order of learning (default: given, unless the algorithm forgets and rows are sorted by cluster)",
    )
    add_options(parser, ReadOptions, "reading", skip=set(ReadOptions.__dataclass_fields__) - set(_READING))


def run(arguments: Namespace) -> None:
    settings = dict(map(_setting, arguments.settings))
    model, options = _model(arguments, settings), read_options(arguments, ReadOptions)
    from beam_correl.records.base import LARGEST_VALUE

    # Whoever sets how fast the model forgets means the rows' order as time.
    is_timed = not model.forgetting or not settings.keys().isdisjoint(model.forgetting)
    order = arguments.order or ("given" if is_timed else None)
    output, notes = LabelsFolder(arguments.output, arguments.overwrite), Notes()
    with tempfile.TemporaryDirectory(prefix="beam-correl-") as scratch, progress_bar() as show_progress:
        reader, spill = RecordReader(options, notes, LARGEST_VALUE), RecordSpill(scratch)
        for records in reader.read(find_files(arguments.inputs, lambda: scratch, notes)):
            spill.add(records)
        import_beam()
        from beam_correl.dataflow.records import learn_locally

        final = learn_locally(model, _batches(spill, model, order, notes, show_progress))
        clusterings, sizes = [final[group] for group in spill.groups], _Sizes()
        names = None if options.group_column is None else list(map(str, spill.groups))
        output.write(_labelled(spill, clusterings, sizes), names)
        _note_noise(spill, clusterings, model, notes)
    groups = f" in {len(spill.groups):,} groups" if names else ""
    print(f"{model.name}: {sum(spill.counts):,} records{groups}, by {listed(reader.columns)}.")
    print(f"Clusters: {len(sizes.clusters):,}. Noise: {sizes.noise:,} records.")
    print(*map(in_shell, notes.sentences()), f"The labels table is in {arguments.output}.", sep="\n")


def _setting(text: str) -> tuple[str, float]:
    name, _, value = text.partition("=")
    for number in (int, float):
        with suppress(ValueError):
            return name.strip().replace("-", "_"), number(value)
    raise InputError(f"--set {text!r} must be a name, = and a number, as in epsilon=0.5.")


def _model(arguments: Namespace, settings: dict[str, float]) -> "StreamClusterer":
    try:
        from beam_correl.records import create
    except ModuleNotFoundError as error:
        if error.name != "numba":
            raise
        raise InputError(str(error)) from None
    if not settings.keys().isdisjoint(("k", "name")):
        raise InputError("Give k with --k and the algorithm's name with --algorithm, not with --set.")
    return create(arguments.algorithm, arguments.k, **settings)  # type: ignore[arg-type]


def _batches(
    spill: RecordSpill,
    model: "StreamClusterer",
    order: str | None,
    notes: Notes,
    show_progress: Callable[[float], None],
) -> Iterator[tuple[Group, "RecordBatch"]]:
    from beam_correl.records.fold import RecordBatch
    from beam_correl.records.order import comes_sorted

    def numbered(batches: Iterator[Floats], before: int, count: int) -> Iterator[RecordBatch]:
        done = 0
        for sequence, records in enumerate(batches):
            done += len(records)
            show_progress((before + done) / total)
            yield RecordBatch(sequence, records, done == count)

    before, total = 0, sum(spill.counts)
    for name, group in spill.groups.items():
        count = spill.counts[group]
        is_sorted = order is None and comes_sorted(partial(spill.read, group), count)
        if is_sorted:
            notes.add(
                "sorted",
                f"The rows come one cluster at a time, and {model.name} would forget the early ones, so it "
                "learnt them shuffled. If their order is time, give --order given.",
            )
        batches = (
            spill.shuffled(group, model.seed) if is_sorted or order == "shuffled" else spill.in_order(group)
        )
        yield from ((name, batch) for batch in numbered(batches, before, count))
        before += count


class _Sizes:
    def __init__(self) -> None:
        self.clusters: set[tuple[int, int]] = set()
        self.noise = 0


def _labelled(spill: RecordSpill, final: list["Clustering"], sizes: _Sizes) -> Iterator[tuple[Ints, Ints]]:
    for owners, parts in spill.as_given():
        clusters = np.empty(len(owners), np.int64)
        for group, rows, records in parts:
            clusters[rows] = labels = final[group].label(records)
            sizes.clusters.update((group, label) for label in np.unique(labels[labels >= 0]).tolist())
        sizes.noise += int((clusters < 0).sum())
        yield owners, clusters


def _note_noise(
    spill: RecordSpill, final: list["Clustering"], model: "StreamClusterer", notes: Notes
) -> None:
    """Say why, if a group's first rows are noise and its last are not, or if it is all one cluster."""
    for group, count in enumerate(spill.counts):
        first, last = (
            (final[group].label(spill.read(group, start, start + _SAMPLED_ROWS)) < 0).mean()
            for start in (0, max(0, count - _SAMPLED_ROWS))
        )
        if first - last > _NOISY_SHARE:
            notes.add(
                "forgotten",
                f"Many early rows are noise: {model.name} describes the end of the stream, and has forgotten "
                "their clusters. To describe all the rows alike, give --order shuffled.",
            )
        elif len(np.unique(final[group].labels)) < 2 and not hasattr(model, "k"):
            notes.add(
                "scale",
                f"{model.name} found no separate clusters at its scale. Clusters that touch, or that noise "
                f"connects, need a finer one: --set changes {', '.join(model.parameters())}.",
            )
