"""What a batch leaves beside its tables: the checkpoint, the `transforms` table, and the record for its report."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from beam_correl.core import Options
from beam_correl.dataflow.batch.folding import Ending
from beam_correl.read.archive import repeat_notes
from beam_correl.read.options import ReadOptions
from beam_correl.report.contents import RunRecord
from beam_correl.report.outcome import Outcome
from beam_correl.store.checkpoint import Checkpoint
from beam_correl.store.output import OutputFolder
from beam_correl.ticks.feed import Feed
from beam_correl.ticks.order import Repeats
from beam_correl.ticks.segmenter import Segmenter

_MOST_GROUPS_NOTED = 5


@dataclass(frozen=True)
class Finish:
    options: Options
    reading: ReadOptions
    resume_from: str | None = None

    def leave(self, output: OutputFolder, last_words: Sequence[Any]) -> RunRecord:
        """`last_words` are all that the fold gave beside its results."""
        endings: list[Ending] = [one for one in last_words if "group" in one]
        remarks: Any = next((one for one in last_words if "group" not in one), {"notes": [], "progress": {}})
        groups = {one["group"]: one["end"]["progress"] for one in endings}
        feed = Feed(self.options, Segmenter, groups)
        if clock := next(filter(None, (one.segmenter.clock for one in groups.values())), None):
            output.prepare(clock, grouped=None not in groups)
        # A job that only fills in a folder's tables must not put back the checkpoint of one that got further.
        stored = output.checkpoints.load(parts=False) if output.checkpoints.exists() else Checkpoint({})
        if self.resume_from == output.root.location or not stored.sequences:
            output.write_transforms(feed.choices())
            progress = remarks["progress"] | {"groups": groups, "files": stored.progress.get("files", {})}
            models = {one["group"]: one["model"] for one in endings}
            sequences = {one["group"]: one["sequence"] for one in endings}
            output.checkpoints.save(Checkpoint(self.options.settings(), progress, models, sequences))
        return self._record(feed, endings, remarks["notes"])

    def _record(self, feed: Feed, endings: Sequence[Ending], of_reading: list[str]) -> RunRecord:
        outcome, repeats, of_groups = Outcome(self.options), Repeats(), dict[str, None]()
        for one in endings:
            outcome.add([(one["group"], one["latest"])] if one["latest"] else [])
            repeats.add(Repeats(**one["end"]["repeats"]))
            feed.known_ticks += one["end"]["known_ticks"]
            of_groups |= dict.fromkeys(one["end"]["notes"])
        notes = [*of_reading, *repeat_notes(repeats), *list(of_groups)[:_MOST_GROUPS_NOTED]]
        return RunRecord.of(outcome, self.reading, notes + outcome.notes(feed))
