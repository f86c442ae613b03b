"""A local job, for `cluster` and for `index`: batches go through the feed into legs, and results to a run."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from beam_correl.core import Group, IndexOptions, Options
from beam_correl.ondemand.segmenter import IndexSegmenter
from beam_correl.read.archive import Archive
from beam_correl.store.checkpoint import REVISIONS, Checkpoint
from beam_correl.store.progress import ARCHIVE, with_held
from beam_correl.store.results import StoredResults
from beam_correl.store.revising import changed_streams, rewound, sentence
from beam_correl.store.run import Run
from beam_correl.store.tables import GroupResult
from beam_correl.ticks.feed import Feed, GroupSegment
from beam_correl.ticks.revision import Replay
from beam_correl.ticks.segmenter import Segment, Segmenter


class Job:
    """Goes on from `checkpoint`, if there is one. Making it imports Beam.

    With the `run` that holds its folder, it also takes revisions of what it has had.
    """

    def __init__(
        self, options: Options | IndexOptions, checkpoint: Checkpoint | None = None, run: Run | None = None
    ) -> None:
        from beam_correl.dataflow.graphs import plan_for
        from beam_correl.dataflow.legs import Legs

        self._settings, self._earlier = options.settings(), checkpoint.progress if checkpoint else {}
        segmenter = Segmenter if isinstance(options, Options) else IndexSegmenter
        reviser = partial(self._revise, options, run) if run and isinstance(options, Options) else None
        self.feed = Feed(options, segmenter, self._earlier.get("groups"), reviser)
        self._revisions: Counter[Group] = Counter(self._earlier.get(REVISIONS, {}))
        self.recipes: dict[str, Any] = dict(self._earlier.get("recipes", {}))  # by source
        self._legs = Legs(plan_for(options), checkpoint)

    def run(self, stretches: Iterable[Sequence[GroupSegment]]) -> Iterator[list[GroupResult]]:
        """Each leg's results. Between legs, `checkpoint()` is valid."""
        return self._legs.run(stretches)

    def checkpoint(self) -> Checkpoint:
        """It keeps a follower's place through other runs, as the follower may come back to it."""
        progress = self._earlier | {"groups": self.feed.progress(), "recipes": dict(self.recipes)}
        return self._legs.checkpoint(self._settings, progress | {REVISIONS: dict(self._revisions)})

    def _revise(
        self,
        options: Options,
        run: Run,
        group: Group,
        plan: Replay,
        filling: list[Segment],
        remade: list[Segment],
    ) -> None:
        assert run.checkpoint
        streams, model, windows = plan.streams, run.checkpoint.models.get(group), 0
        if plan.remakes and model:
            streams = streams | changed_streams(model, filling + remade, options)
            windows = min(model.head.windows, run.checkpoint.sequences[group] - plan.sequence)
            run.wait()
            model = rewound(
                model, StoredResults(run.output.root.location), group, plan, len(filling), windows
            )
            self._legs.restore(group, model, plan.sequence - len(filling))
            self._revisions[group] += 1
            run.revise(group, plan.tick, plan.sequence)
        run.notes.append(sentence(group, plan, streams, windows))


def process_archive(
    archive: Archive,
    options: Options | IndexOptions,
    run: Run | None = None,
    on_results: Callable[[list[GroupResult]], None] = lambda results: None,
    on_progress: Callable[[float], None] = lambda share: None,
    meanwhile: Callable[[], None] = lambda: None,
) -> Job:
    """Run a job to the archive's end. With a `run`, it goes on from that folder, and writes to it.

    `meanwhile` is called once reading has begun on another thread, and before Beam is imported.
    """
    checkpoint = run.checkpoint if run else None

    def watched(stretches: Iterable[list[GroupSegment]]) -> Iterator[list[GroupSegment]]:
        for segments in stretches:
            on_progress(archive.progress)
            yield segments
            del segments

    with archive.read_ahead(bucketed=bool(options.resample)) as batches:
        meanwhile()
        job = Job(options, checkpoint, run)
        job.recipes[ARCHIVE] = archive.recipe
        for results in job.run(watched(job.feed.take(with_held(batches, checkpoint)))):
            if run:
                run.begin(archive.clock, grouped=archive.recipe.layout.group is not None)
                run.record(results, job.checkpoint)
            on_results(results)
    if run:
        run.finish(job.checkpoint())
        run.output.write_transforms(job.feed.choices())
    return job
