"""What beam_correl.dataflow.internals takes for granted. A failure here says what a new Beam has changed."""

import sys
import threading
from types import SimpleNamespace

import apache_beam as beam
from apache_beam.io.filesystems import FileSystems
from apache_beam.metrics import Metrics
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.flink_runner import FlinkRunner
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.runners.worker import statecache
from apache_beam.transforms.external import ExternalTransform

from beam_correl.dataflow import internals

SEEN = []  # functions in a graph are pickled, and find this by its module's name


def note_thread(element):
    sys.modules[__name__].SEEN.append(threading.get_ident())
    return element


def note_timing(element):
    before = set(threading.enumerate())
    internals.stop_timing_this_bundle()
    Metrics.counter("test", "after").inc()
    sys.modules[__name__].SEEN.append(len(before - set(threading.enumerate())))


def test_a_local_graph_runs_again_and_again_on_the_callers_thread():
    SEEN.clear()
    graph = internals.LocalGraph(
        lambda p: (
            p
            | beam.Create([(1, 1)])
            | "A" >> beam.Map(note_thread)
            | beam.GroupByKey()
            | beam.Map(note_thread)
        )
    )
    graph.run()
    graph.run()
    assert [threading.get_ident()] * 4 == SEEN, "legs pass values by reference only within their own thread"


def test_a_bundles_timing_can_be_stopped_from_within():
    SEEN.clear()
    internals.LocalGraph(lambda p: p | beam.Impulse() | beam.Map(note_timing)).run()
    assert SEEN == [1], "stop_timing_this_bundle no longer reaches the sampler's thread"


def test_ipython_is_not_consulted_for_a_local_graph(monkeypatch):
    asked = []
    monkeypatch.setattr(beam.pipeline, "alter_label_if_ipython", lambda *_: asked.append(True))
    internals.LocalGraph(lambda p: p | beam.Impulse())
    assert not asked, "Beam has another way to know a pipeline's root: _UnwatchedPipeline must follow it"
    _ = beam.Pipeline(FnApiRunner()) | beam.Impulse()
    assert asked, "Beam no longer consults IPython at a pipeline's root: _UnwatchedPipeline can go"


def test_a_local_graph_leaves_the_file_systems_their_options():
    beam.Pipeline(FnApiRunner(), PipelineOptions(["--s3_region_name=mine"]))
    internals.LocalGraph(lambda p: p | beam.Impulse())
    assert FileSystems._pipeline_options.get_all_options()["s3_region_name"] == "mine"


def test_the_state_cache_does_not_walk_a_weightless_value():
    value = internals.Weightless()
    value.names = [str(number) for number in range(10_000)]
    assert statecache.get_deep_size(value) < 1000 < statecache.get_deep_size(value.names)


def test_beams_flags_are_known_with_their_types():
    parser, names = internals.flag_parser()
    assert {"--region", "--job_endpoint", "--max_cache_memory_usage_mb"} <= names
    assert parser.parse_known_args(["--num_workers=3"])[0].num_workers == 3


def test_flinks_flags_are_asked_for_before_a_job_is_submitted(monkeypatch):
    service = SimpleNamespace(
        DescribePipelineOptions=lambda *_, **__: SimpleNamespace(
            options=[SimpleNamespace(name="parallelism")]
        )
    )
    seen, runner = [], internals.AskingFlinkRunner(lambda flags: seen.append(flags))
    monkeypatch.setattr(runner, "default_job_server", lambda options: SimpleNamespace(start=lambda: service))
    assert runner.create_job_service(PipelineOptions([]))
    assert seen == [["--parallelism"]], f"{FlinkRunner} no longer calls create_job_service_handle"


def test_an_external_transform_keeps_its_parts_where_secrets_are_removed():
    assert "_expanded_components" in ExternalTransform.expand.__code__.co_names, "see apply_in_confidence"


def test_a_collections_sources_are_found_through_a_flatten():
    pipeline = beam.Pipeline(FnApiRunner())
    first, second, other = (pipeline | name >> beam.Impulse() for name in "abc")
    found = list(internals.upstream((first, second) | beam.Flatten() | beam.Map(len)))
    assert [any(one is source for one in found) for source in (first, second, other)] == [True, True, False]
