"""Small pipelines that show the cluster has the features on which the real job relies."""

import json
import time

import apache_beam as beam
import psutil
import pytest
from apache_beam.io.kafka import ReadFromKafka, WriteToKafka
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.testing.util import assert_that, equal_to
from apache_beam.transforms import userstate, window
from apache_beam.transforms.timeutil import TimeDomain

from tests.engines.topics import new_topic, read_all, send, wait_for

pytestmark = pytest.mark.engine


class RunningTotalInTimeOrder(beam.DoFn):
    """(key, (window start, sum)) in any order -> (key, window start, total so far)."""

    PENDING = userstate.BagStateSpec("pending", beam.coders.FastPrimitivesCoder())
    DRAIN = userstate.TimerSpec("drain", TimeDomain.WATERMARK)

    def process(self, element, pending=beam.DoFn.StateParam(PENDING), drain=beam.DoFn.TimerParam(DRAIN)):
        pending.add(element[1])
        drain.set(1000)

    @userstate.on_timer(DRAIN)
    def release(self, key=beam.DoFn.KeyParam, pending=beam.DoFn.StateParam(PENDING)):
        total = 0
        for start, value in sorted(pending.read()):
            total += value
            yield key, start, total


class RunningTotal(beam.DoFn):
    """(key, number) -> (key, [number, total so far]). Lost state or a repeated input spoils the totals."""

    TOTAL = userstate.CombiningValueStateSpec("total", sum)

    def process(self, element, total=beam.DoFn.StateParam(TOTAL)):
        key, number = element
        total.add(int(number))
        yield key, [int(number), total.read()]


def test_batch_with_windows_state_and_timers(flink):
    keys = ["a", "b", "c"]
    with beam.Pipeline(options=PipelineOptions([*flink.pipeline_options(), "--parallelism=2"])) as pipeline:
        totals = (
            pipeline
            | beam.Create([(key, second) for key in keys for second in reversed(range(50))])
            | beam.Map(lambda element: window.TimestampedValue(element, element[1]))
            | "Fixed" >> beam.WindowInto(window.FixedWindows(10))
            | beam.CombinePerKey(sum)
            | beam.MapTuple(lambda key, value, span=beam.DoFn.WindowParam: (key, (int(span.start), value)))
            | "Global" >> beam.WindowInto(window.GlobalWindows())
            | beam.ParDo(RunningTotalInTimeOrder())
        )
        expected = [(key, start, sum(range(start + 10))) for key in keys for start in range(0, 50, 10)]
        assert_that(totals, equal_to(expected))


def submit(flink, kafka, source, transform, sink, name, *flags):
    """Run source topic -> transform -> sink topic as an unbounded job, and return the job's id."""
    streaming = ["--streaming", "--parallelism=2", "--checkpointing_interval=700", f"--job_name={name}"]
    # Without this, the watermark overtakes the output that a checkpoint holds back, and windows drop it.
    streaming += ["--finish_bundle_before_checkpointing"]
    pipeline = beam.Pipeline(options=PipelineOptions([*flink.pipeline_options(), *streaming, *flags]))
    broker = {"bootstrap.servers": kafka.address}
    service = flink.expansion_service
    _ = (
        pipeline
        | ReadFromKafka(broker | {"auto.offset.reset": "earliest"}, [source], expansion_service=service)
        | transform
        | beam.MapTuple(lambda key, value: (key, json.dumps(value).encode())).with_output_types(
            tuple[bytes, bytes]
        )
        | WriteToKafka(broker, sink, expansion_service=service)
    )
    pipeline.run()
    return wait_for(lambda: flink.job(name))["jid"]


def test_windows_of_a_live_topic_lose_nothing_to_checkpoints(flink, kafka):
    source, sink = new_topic(kafka, partitions=2), new_topic(kafka)
    count = beam.WindowInto(window.FixedWindows(1)) | beam.combiners.Count.PerKey()
    job = submit(flink, kafka, source, count, sink, "windows")
    wait_for(lambda: flink.latest_checkpoint(job))

    def trickle():
        for _ in range(1000):
            time.sleep(0.005)  # long enough to span several windows and checkpoints
            yield b"tick"

    send(kafka, source, trickle(), key=b"group")
    wait_for(lambda: sum(map(int, read_all(kafka, sink))) == 1000)
    assert len(read_all(kafka, sink)) > 1


def test_a_job_from_kafka_continues_from_its_checkpoint(flink, kafka):
    source, sink = new_topic(kafka, partitions=2), new_topic(kafka)

    def feed(numbers):
        """Send the numbers, and wait until the last one's total comes out."""
        send(kafka, source, [str(number).encode() for number in numbers], key=b"group")
        wait_for(lambda: any(json.loads(value)[0] == numbers[-1] for value in read_all(kafka, sink)))

    def next_checkpoint(job):
        """A checkpoint that began after everything seen so far."""
        begun = flink.rest(f"/jobs/{job}/checkpoints")["counts"]["total"]
        wait_for(lambda: (flink.latest_checkpoint(job) or {"id": 0})["id"] > begun)

    job = submit(
        flink, kafka, source, beam.ParDo(RunningTotal()), sink, "first", "--number_of_execution_retries=5"
    )
    feed(range(100))
    next_checkpoint(job)

    # Flink itself restores the job after a crash.
    flink.task_managers[0].stop(kill=True)
    flink.start_task_managers()
    feed(range(100, 200))
    assert flink.rest(f"/jobs/{job}/checkpoints")["counts"]["restored"] >= 1
    next_checkpoint(job)

    # A new job takes over from the files of a cancelled one.
    flink.cancel(job)
    path = flink.latest_checkpoint(job)["external_path"]
    submit(flink, kafka, source, beam.ParDo(RunningTotal()), sink, "second", f"--savepoint_path={path}")
    feed(range(200, 300))

    totals = [json.loads(value) for value in read_all(kafka, sink)]
    assert totals == [[number, sum(range(number + 1))] for number in range(300)]


def test_every_server_listens_on_loopback_only(flink, kafka):
    # A running job opens more ports, between the task manager and its Python workers.
    job = submit(flink, kafka, new_topic(kafka), beam.ParDo(RunningTotal()), new_topic(kafka), "idle")
    wait_for(lambda: flink.latest_checkpoint(job))
    hosts = [
        connection.laddr.ip
        for process in psutil.Process().children(recursive=True)
        if process.status() != psutil.STATUS_ZOMBIE
        for connection in process.net_connections()
        if connection.status == psutil.CONN_LISTEN
    ]
    assert len(hosts) >= len(flink.ports) + len(kafka.ports)
    assert set(hosts) <= {"127.0.0.1", "::ffff:127.0.0.1"}
