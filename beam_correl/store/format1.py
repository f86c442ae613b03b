"""Read format 1, which named each class by its import path. Its bytes are laid out as format 2's are."""

from dataclasses import replace
from typing import Any

import numpy as np

from beam_correl.store import schema
from beam_correl.store.rewind import rewind_leaps

_TAGS = {
    "core.alerts:Watch": "watch",
    "core.block:Block": "block",
    "core.block:Rows": "rows",
    "core.ccr.forms:DenseCcr": "dense_ccr",
    "core.ccr.forms:FactorCcr": "factor_ccr",
    "core.ccr.forms:Fading": "fading",
    "core.ccr.moments:Moments": "moments",
    "core.ccr.outline:Outline": "outline",
    "core.clustering:Clustering": "clustered_window",
    "core.fold:Snapshot": "snapshot",
    "core.identity:Event": "event",
    "core.model:ModelHead": "model_head",
    "core.model:SegmentCcr": "segment_ccr",
    "core.ondemand.cutter:CutterState": "index_segmenter",
    "core.ondemand.model:Entry": "entry",
    "core.results:Assignments": "assignments",
    "core.results:Clusters": "clusters",
    "core.results:Sketch": "sketch",
    "core.results:WindowResult": "window_result",
    "core.series.history:History": "history",
    "core.series.resample:Resampler": "resampler",
    "core.series.segmenter:Place": "place",
    "core.series.segmenter:Segment": "segment",
    "core.series.segmenter:SegmenterState": "segmenter",
    "core.series.sequencer:Front": "front",
    "core.series.sequencer:Rejected": "rejected",
    "core.series.sequencer:SequencerState": "sequencer",
    "core.sketch:Album": "album",
    "core.time:Clock": "clock",
    "dataflow.arrivals:Arrival": "arrival",
    "dataflow.fold:Action": "action",
    "dataflow.fold:Cursor": "cursor",
    "dataflow.fold:Turn": "turn",
    "dataflow.live:LiveCursor": "live_cursor",
    "dataflow.live_group:LiveHead": "live_head",
    "dataflow.live_group:Pace": "pace",
    "dataflow.state:Shelves": "shelves",
    "dataflow.state:Stored": "stored",
    "io.checkpoint:Checkpoint": "checkpoint",
    "io.feed:GroupProgress": "group_progress",
    "io.live.files:Place": "bookmark",
    "io.live.lines:TextForm": "text_form",
    "io.live.messages:Header": "dialect",
    "io.live.messages:Learned": "recipe",
    "io.live.progress:LiveProgress": "live_progress",
    "io.ondemand.feed:IndexProgress": "group_progress",
    "io.ondemand.store:Listing": "listing",
    "io.sources.layout:Layout": "layout",
    "records.final:Clustering": "record_clusters",
    "records.fold:RecordBatch": "record_batch",
    "report.record:RunRecord": "run_record",
}


def build(name: str, arguments: list[Any], fields: dict[str, Any]) -> Any:
    """Today's value for one that format 1 stored. The values in `fields` are already today's."""
    tag = _TAGS[name]
    match tag:
        case "window_result":
            if sketch := fields.pop("sketch"):
                tag, fields["sketch"] = "sketched_result", sketch
        case "watch":  # what is usual is learnt again from the ring; the alerts that stand are kept
            fields = {"streams": fields["streams"], "alert": fields["alarm"]}
        case "model_head":
            fields["monitor"] = schema.build("monitor", [], {"watch": fields.pop("watch")})
        case "segmenter" | "index_segmenter":  # it had begun, so nothing is kept back to choose from
            choices = schema.build("choices", [], {"usual": "none", "finds_counters": False})
            fields["preparer"] = schema.build("preparer", [choices, fields.pop("previous")], {})
        case "group_progress" if "cutter" in fields:
            fields["segmenter"] = fields.pop("cutter")
        case "group_progress":
            fields["segmenter"] = replace(fields["segmenter"], starts=tuple(fields.pop("segment_starts")))
        case "sequencer":  # it knew its streams, but not how far each had got
            names = fields.pop("streams")
            fills = {
                "newest": fields["released"],
                "step": 2**63 - 1,
                "heard": fields["released"],
                "missed": np.inf,
            }
            arrays = {name: np.full(len(names), fill) for name, fill in fills.items()}
            fields["roll"] = schema.build("roll", [names], arrays)
        case "dialect":
            fields |= {"least_width": len(fields["columns"]), "header_rows": (fields["columns"],)}
        case "text_form":
            fields = {"is_json": fields["is_known"] and not fields["header"], "dialect": fields["header"]}
        case "layout":  # a wide one did not list its streams' names, which were its columns'
            fields["values"] = tuple(fields["values"])
            fields["names"] = fields["names"] if fields["keys"] else fields["values"]
        case "recipe" if fields["layout"] is None:
            return None
        case "recipe":
            times = fields["times"]
            form = {"clock": times["clock"], "order": times["order"], "numbers": times["number_format"]}
            fields["times"] = schema.build("time_form", [], form)
        case "live_progress":  # its recipes now stand beside it, so the checkpoint takes this pair apart
            for source, position in fields["positions"].items():
                if source.startswith("kafka://"):  # it did not keep the topic's id
                    fields["positions"][source] = None, position
            learned = {source: recipe for source, recipe in fields.pop("learned").items() if recipe}
            return schema.build(tag, [], fields), learned
        case "checkpoint" if "live" in (progress := fields["progress"]):
            progress["live"], progress["recipes"] = progress["live"]
            rewind_leaps(fields["settings"], progress)
    return schema.build(tag, arguments, fields)
