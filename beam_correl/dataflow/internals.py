"""All that beam-correl needs of Beam's internals. None of it changes Beam, or another pipeline.

Each item has a test in tests/dataflow/test_internals.py, which says what has broken when Beam moves.
"""

import copy
import shutil
from argparse import ArgumentParser
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import apache_beam as beam
from apache_beam.io.filesystems import FileSystems
from apache_beam.options import pipeline_options
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.portability.api import beam_job_api_pb2
from apache_beam.runners.portability.flink_runner import FlinkRunner
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.runners.worker import statesampler
from apache_beam.runners.worker.statecache import CacheAware
from apache_beam.transforms.environments import EmbeddedPythonEnvironment

from beam_correl.dataflow import logging_left_alone


class LocalGraph:
    """A graph that is built once, which takes longer than a short run does, and then run many times.

    A run stays on the thread that starts it. Its runner is the one that Beam's DirectRunner falls back on,
    once it has failed to download Prism.
    """

    def __init__(self, build: Callable[[beam.Pipeline], object]) -> None:
        with logging_left_alone():
            self._options = _LocalOptions([])
            with _file_systems_left_alone():
                pipeline = _UnwatchedPipeline(FnApiRunner(), self._options)
            shutil.rmtree(pipeline.local_tempdir, ignore_errors=True)  # only Pipeline.run would remove it
            build(pipeline)
            self._proto = pipeline.to_runner_api(default_environment=EmbeddedPythonEnvironment.default())

    def run(self) -> None:
        FnApiRunner().run_via_runner_api(copy.deepcopy(self._proto), self._options).wait_until_finish()


class _LocalOptions(PipelineOptions):
    """Beam asks for a view of its options hundreds of times. Each would build a parser, and configure logging."""

    def view_as(self, kind: type) -> Any:
        views = self.__dict__.setdefault("_views", {})
        if kind not in views:
            with logging_left_alone():
                views[kind] = super().view_as(kind)
        return views[kind]


class _UnwatchedPipeline(beam.Pipeline):
    """In IPython, a transform applied at a pipeline's root makes Beam load its interactive module.

    That inspects the notebook's variables and adds scripts from the web, and fails beside pandas 3. Beam
    knows the root by identity, so while transforms are applied this pipeline shows it a copy.
    """

    _is_applying = False

    def apply(self, *arguments: Any, **keywords: Any) -> Any:
        was_applying, self._is_applying = self._is_applying, True
        try:
            return super().apply(*arguments, **keywords)
        finally:
            self._is_applying = was_applying

    def _root_transform(self) -> Any:
        root = super()._root_transform()
        return copy.copy(root) if self._is_applying else root


@contextmanager
def _file_systems_left_alone() -> Iterator[None]:
    """Every new pipeline gives Beam's file systems its options, and so takes another's credentials away."""
    options = FileSystems._pipeline_options
    try:
        yield
    finally:
        FileSystems.set_options(options)


def stop_timing_this_bundle() -> None:
    """A bundle ends only when the thread that times it wakes, up to 200 ms later. Nobody reads a leg's times."""
    if sampler := statesampler.get_current_tracker():
        sampler.stop_if_still_running()


class Weightless(CacheAware):
    """Beam's state cache would walk every stream's name just to weigh an entry."""

    def get_referents_for_cache(self) -> list[Any]:
        return []


def flag_parser() -> tuple[ArgumentParser, set[str]]:
    """A parser of all of Beam's flags, and their names. Beam's own only warns of an unknown one."""
    parser = pipeline_options._BeamArgumentParser(allow_abbrev=False, exit_on_error=False)
    for kind in {str(kind): kind for kind in PipelineOptions.__subclasses__()}.values():
        kind._add_argparse_args(parser)
    return parser, set(parser._option_string_actions)


class AskingFlinkRunner(FlinkRunner):
    """Only Flink's job server knows Flink's flags. `check` is given them just before the job is submitted."""

    def __init__(self, check: Callable[[list[str]], None]) -> None:
        super().__init__()
        self._check = check

    def create_job_service_handle(self, job_service: Any, options: PipelineOptions) -> Any:
        request = beam_job_api_pb2.DescribePipelineOptionsRequest()
        described = job_service.DescribePipelineOptions(request, timeout=60)
        self._check([f"--{option.name}" for option in described.options])
        return super().create_job_service_handle(job_service, options)


def apply_in_confidence(source: Any, label: str, transform: Any) -> Any:
    """Java's Kafka connector copies its settings, passwords too, into display data, which consoles show."""
    output = source | label >> transform
    for part in transform._expanded_components.transforms.values():
        del part.display_data[:]
    return output


def upstream(elements: beam.PCollection) -> Iterator[beam.PCollection]:
    """A PCollection, and all those that it was made from."""
    waiting, seen = [elements], set()
    while waiting:
        if id(current := waiting.pop()) not in seen:
            seen.add(id(current))
            yield current
            waiting += getattr(getattr(current, "producer", None), "inputs", ())
