"""Format 2: every kind of value that a checkpoint, a store or a runner's state may hold.

The tags and the field names are the format. The places only say where each class lives today, so a class
may move or be renamed freely. A field may be added if it has a default. Any other change needs a new VERSION,
and a reader for this one, like `format1`.
"""

from functools import cache
from importlib import import_module
from typing import Any

VERSION = 2

# tag: (place, fields). An enumeration has no fields, and is stored as its value.
KINDS = {
    # Values
    "clock": ("core.time:Clock", ""),
    "block": ("core.block:Block", "times streams values clock"),
    "rows": ("core.block:Rows", "times codes values streams clock"),
    # From values to segments
    "history": ("ticks.history:History", "times digests holes"),
    "resampler": (
        "ticks.resample:Resampler",
        "width aggregate fill open_rows carried carried_since calendar",
    ),
    "segmenter": (
        "ticks.segmenter:SegmenterState",
        "resampler clock sequence number waiting early preparer starts",
    ),
    "preparer": ("ticks.preparer:Preparer", "choices previous profile"),
    "choices": ("ticks.choices:Choices", "usual streams codes periods trial finds_counters"),
    "season_profile": ("ticks.season:SeasonProfile", "origin streams means counts"),
    "place": ("ticks.segmenter:Place", "sequence number as_of is_provisional has_changes"),
    "segment": ("ticks.segmenter:Segment", "place block"),
    "group_progress": ("ticks.feed:GroupProgress", "segmenter history backlog"),
    "backlog": ("ticks.revision:Backlog", "closings raw first unfinished"),
    "closing": ("ticks.revision:Closing", "sequence number as_of ticks edge"),
    # CCRs
    "fading": ("model.ccr.forms:Fading", "rate by_time"),
    "factor_ccr": ("model.ccr.forms:FactorCcr", "block fading"),
    "dense_ccr": (
        "model.ccr.forms:DenseCcr",
        "streams clock fading start end ticks weight squared_weight moments roughness first_values "
        "last_values peaks outline sample extremes",
    ),
    "moments": ("model.ccr.moments:Moments", "count weight mean fine m2 cross is_square"),
    "sample": ("model.ccr.sample:Sample", "block places"),
    "outline": ("model.ccr.outline:Outline", "times ticks counts sums"),
    "segment_ccr": ("model.correl:SegmentCcr", "place ccr"),
    # CORREL-cluster
    "model_head": (
        "model.correl:ModelHead",
        "first_segment previous monitor windows dormant alignment refilling",
    ),
    "alignment": ("model.lags.alignment:Alignment", "streams shifts lead_in"),
    "clustered_window": ("model.clustering:ClusteredWindow", "result signs loadings next_id is_continuum"),
    "monitor": ("model.events.monitor:Monitor", "watch levels past pulse"),
    "pulse": ("model.events.monitor:Pulse", "segments empty ticks last_number is_silent resumed"),
    "watch": ("model.events.alerts:Watch", "streams alert since usual run habits missed tails gone turn"),
    "usual": ("model.events.usual:Usual", "mean variance count"),
    "tail": ("model.events.usual:Tail", "beyond excess seen"),
    "level": ("model.events.shifts:Level", "size mean variance segments spreads direction"),
    "past": ("model.events.surprise:Past", "streams mean deviation lowest highest"),
    "assignments": (
        "model.results:Assignments",
        "streams cluster medoid correlation strength recent status surprise alert lag",
    ),
    "clusters": ("model.results:Clusters", "id size medoid cohesion"),
    "event": ("model.results:Event", "kind cluster previous_cluster stream score onset"),
    "window_result": (
        "model.results:WindowResult",
        _RESULT := "clock start end as_of ticks effective_ticks mean_correlation assignments clusters events "
        "jumpy gone sequence is_latest is_provisional",
    ),
    # The report
    "sketch": (
        "report.sketch:Sketch",
        "as_of streams times curves correlations clusters cost is_pairwise score newest",
    ),
    "strip": ("report.strips:Strip", "streams times centres deviations"),
    "sketched_result": ("report.sketch:SketchedResult", f"{_RESULT} sketch"),
    "album": ("report.sketch:Album", "stride sketches"),
    "run_record": ("report.contents:RunRecord", "settings reading notes latest"),
    # CORREL-COD
    "index_segmenter": (
        "ondemand.segmenter:IndexSegmenterState",
        "resampler clock sequence ticks unjudged preparer unclipped mark_times",
    ),
    "entry": ("ondemand.model:Entry", "name first ticks start end is_provisional"),
    "listing": ("ondemand.store:Listing", "clock entries feed"),
    # Records
    "record_batch": ("records.fold:RecordBatch", "sequence records is_last"),
    "record_clusters": ("records.final:Clustering", "centres labels reaches origin converged"),
    # Checkpoints
    "snapshot": ("core.fold:Snapshot", "head parts"),
    "checkpoint": ("store.checkpoint:Checkpoint", "settings progress models sequences"),
    # Live input
    "front": ("ticks.front:Front", "time step leaps"),
    "roll": ("ticks.roll:Roll", "names newest step heard missed"),
    "sequencer": ("ticks.sequencer:SequencerState", "clock released held front lanes roll moved_at due"),
    "rejected": ("ticks.sequencer:Rejected", "record reason group"),
    "live_progress": ("store.progress:LiveProgress", "positions unread sequencers known rejected"),
    "bookmark": ("live.files:Bookmark", "path offset fingerprint done form origin"),
    "text_form": ("live.source:TextForm", "is_json dialect head earlier"),
    "messages": ("read.messages:Messages", "texts lane dialect"),
    # Recipes
    "recipe": ("read.recipe:Recipe", "layout times decimal delimiter given gap_codes units"),
    "layout": ("read.layout:Layout", "name times keys group values names unproven ignored skipped own_times"),
    "time_form": (
        "read.times:TimeForm",
        "clock order numbers pattern zone is_literal first_year year_start digits periods stands_for",
    ),
    "dialect": ("read.formats.delimited:Dialect", "delimiter columns least_width header_rows"),
    # On a runner
    "action": ("dataflow.fold:Action", ""),
    "turn": ("dataflow.fold:Turn", "group sequence action item nbytes piece pieces"),
    "cursor": ("dataflow.fold:Cursor", "next early pieces shelves"),
    "shelves": ("dataflow.state:Shelves", "filling newer older live"),
    "stored": ("dataflow.state:Stored", "name value offset"),
    "arrival": ("dataflow.arrivals:Arrival", "group batch lane sent"),
    "pace": ("dataflow.live_group:Pace", "first last heard"),
    "live_head": ("dataflow.live_group:LiveHead", "group sequencer segmenter held waiting pace newest_sent"),
    "live_cursor": ("dataflow.live:LiveCursor", "version shelves"),
}

_TAGS = {f"beam_correl.{place}": tag for tag, (place, _) in KINDS.items()}


@cache
def class_of(tag: str) -> Any:
    """Imported only now, so that opening a store needs neither Beam nor numba."""
    module, _, name = KINDS[tag][0].partition(":")
    return getattr(import_module(f"beam_correl.{module}"), name)


def describe(value: Any) -> tuple[str, list[str]]:
    """A value's tag and stored fields."""
    kind = type(value)
    tag = _TAGS.get(f"{kind.__module__}:{kind.__name__}")
    if tag is None:
        raise TypeError(f"cannot store a {kind.__name__}")
    return tag, KINDS[tag][1].split()


def build(tag: str, arguments: list[Any], fields: dict[str, Any]) -> Any:
    return class_of(tag)(*arguments, **fields)
