"""Check Beam's options, add those that correct results need, and submit a pipeline to Flink or Dataflow."""

import difflib
import importlib.util
import logging
import re
import sys
from argparse import ArgumentError
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import apache_beam as beam
import grpc
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.runner import PipelineResult, PipelineState

from beam_correl.core import InputError
from beam_correl.dataflow.internals import AskingFlinkRunner, flag_parser

FLINK, DATAFLOW = "FlinkRunner", "DataflowRunner"

# Without the cache, a worker fetches its state again for every bundle.
_ALWAYS = ["--max_cache_memory_usage_mb=300"]
_LIVE = {
    FLINK: [
        "--checkpointing_interval=30000",
        "--finish_bundle_before_checkpointing",  # or a checkpoint may cover results that are not written yet
        "--max_bundle_size=200000",  # each bundle writes state; one still ends after a second
        "--faster_copy",  # or Flink encodes and decodes each record at every step within a task
        "--externalized_checkpoints_enabled",
        "--retain_externalized_checkpoints_on_cancellation",
    ],
    DATAFLOW: ["--enable_streaming_engine"],
}
# A Python process for about each core, and not one for all of a task manager's slots.
_BATCH = {FLINK: ["--sdk_worker_parallelism=0"]}
_LOG = logging.getLogger(__name__)
_WAYS_TO_INSTALL = ("sdk_container_image", "extra_packages", "setup_file", "requirements_file")


class JobFailed(Exception):
    """The engine ended the job, for a reason other than its input."""


def pipeline_options(runner: str, flags: Sequence[str] = (), live: bool = False) -> PipelineOptions:
    """Beam's options for a job on FlinkRunner or DataflowRunner. Later flags win, so `flags` can override."""
    needed = [
        f"--runner={runner}",
        *_ALWAYS,
        *(["--streaming", *_LIVE[runner]] if live else _BATCH.get(runner, [])),
    ]
    return PipelineOptions([*needed, *flags], save_main_session=False)


def refuse_unknown(flags: Sequence[str], known: Collection[str] = (), own: Collection[str] = ()) -> None:
    """Beam only warns. `known` adds a runner's flags, and `own` the command's, as suggestions."""
    parser, beams = flag_parser()
    for flag in set(known) - beams:
        parser.add_argument(flag, nargs="?")
    unknown = _parse(parser, flags)[1]
    if unknown:
        name = unknown[0].partition("=")[0]  # its value may be a secret
        close = difflib.get_close_matches(name, [*own, *beams, *known], 1, 0.75)
        raise InputError(f"Unknown option: {name}" + (f". Did you mean {close[0]}?" if close else ""))


def checked(runner: str, flags: Sequence[str], own: Collection[str] = ()) -> dict[str, Any]:
    """The values of Beam's options, after every check that needs no server."""
    parser, _ = flag_parser()
    parser.add_argument("--savepoint_path")  # Flink's
    values = vars(_parse(parser, flags)[0])
    if runner == DATAFLOW:
        refuse_unknown(flags, own=own)
        _check_dataflow(values)
    return values


def _parse(parser: Any, flags: Sequence[str]) -> Any:
    try:
        return parser.parse_known_args(flags)
    except ArgumentError as error:
        raise InputError(f"Bad Beam option: {error}") from None


def _check_dataflow(values: dict[str, Any]) -> None:
    """Left to itself, Beam would call gcloud for a region, create a bucket, or start workers that cannot run."""
    if missing := [f"--{name}" for name in ("project", "region", "temp_location") if not values[name]]:
        raise InputError(f"--runner {DATAFLOW} needs {', '.join(missing)}.")
    if not re.match(r"gs://[^/]+/", values["temp_location"]):
        raise InputError("--temp_location must have the form gs://BUCKET/FOLDER.")
    if not any(values[name] for name in _WAYS_TO_INSTALL):
        raise InputError(
            "Dataflow's workers need beam-correl: give --sdk_container_image, or its wheel as --extra_package."
        )
    if image := values["sdk_container_image"]:
        _check_image(image)


def _check_image(image: str) -> None:
    """Beam's workers refuse a job from another minor version of Python or Beam. Only the name can tell here."""
    python, name = f"{sys.version_info.major}.{sys.version_info.minor}", image.rpartition("/")[2]
    pythons = {f"3.{minor}" for minor in re.findall(r"py(?:thon)?-?3\.?(\d\d)", name)}
    beams = set(re.findall(r"(?:beam-?|_sdk:)(2\.\d+\.\d+)", name))
    needed = f"Python {python} and Beam {beam.__version__}"
    if pythons - {python} or beams - {beam.__version__}:
        raise InputError(
            f"The job is submitted with {needed}, and workers need the same, but the image is {name}. "
            "Build one for these versions, or submit from an environment like the image's."
        )
    if not (pythons and beams):
        _LOG.warning("The name of the image does not show its versions. It must have %s.", needed)


def _missing_module(name: str) -> bool:
    try:
        return importlib.util.find_spec(name) is None
    except ModuleNotFoundError:
        return True


def submit(
    runner: str,
    flags: Sequence[str],
    live: bool,
    build: Callable[[beam.Pipeline], object],
    before_start: Callable[[], None],
    own: Collection[str] = (),
) -> PipelineResult:
    """For `checked` flags. `before_start` runs once the graph is built and the options are accepted."""
    if runner == DATAFLOW and _missing_module("google.cloud.dataflow"):
        raise InputError(f"--runner {DATAFLOW} needs Google's clients: pip install 'beam-correl[dataflow]'")

    def check(flinks: list[str]) -> None:
        refuse_unknown(flags, flinks, own)
        before_start()

    with _readable_errors():
        options = pipeline_options(runner, flags, live)
        try:
            pipeline = beam.Pipeline(AskingFlinkRunner(check) if runner == FLINK else runner, options)
        except ValueError as error:  # Beam's own validation
            raise InputError(str(error)) from error
        build(pipeline)
        if runner == DATAFLOW:
            before_start()
        return pipeline.run()


def wait(result: PipelineResult) -> bool:
    """Whether the job ran to its end, as opposed to being cancelled."""
    try:
        with _readable_errors():
            return result.wait_until_finish() in (PipelineState.DONE, PipelineState.DRAINED)
    except JobFailed as failure:
        if re.search("JobCancellationException|state CANCELLED", str(failure)):
            return False
        raise


@contextmanager
def _readable_errors() -> Iterator[None]:
    """Bad input that a worker found comes back inside a stack trace, which the engine's own log keeps."""

    def is_useful(record: logging.LogRecord) -> bool:
        return not re.search(r"^Unparseable argument|\n\tat |Traceback \(most recent", record.getMessage())

    logging.basicConfig()
    handlers = list(logging.getLogger().handlers)
    for handler in handlers:
        handler.addFilter(is_useful)
    try:
        yield
    except (grpc.FutureTimeoutError, grpc.RpcError) as error:
        detail = f" ({error.details()})" if hasattr(error, "details") else ""
        raise InputError(
            f"Beam's job server or expansion service does not answer{detail}. "
            "Check --job_endpoint and --expansion-service."
        ) from error
    except InputError:
        raise
    except Exception as error:
        if found := re.search(
            r"errors\.InputError: (.*?)(?: \[while running .*)?$", str(error), re.MULTILINE
        ):
            raise InputError(found[1]) from error
        if isinstance(error, RuntimeError) or type(error).__name__ == "DataflowRuntimeException":
            raise JobFailed(str(error)) from error
        raise
    finally:
        for handler in handlers:
            handler.removeFilter(is_useful)
