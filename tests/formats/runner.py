"""A runner in miniature, whose state can be saved and restored as an engine's is: as bytes, by name.

It finds the DoFns, their state cells and their coders in the graph of the public transforms. So it reads
old bytes just as a restored job would.
"""

import inspect
from collections import defaultdict

import apache_beam as beam
from apache_beam.pipeline import PipelineVisitor
from apache_beam.transforms.userstate import get_dofn_specs, is_stateful_dofn
from apache_beam.transforms.window import GlobalWindow
from apache_beam.utils.timestamp import Timestamp
from apache_beam.utils.windowed_value import WindowedValue

from beam_correl import CorrelCluster, LiveOptions, Options, ReadOptions, WriteTables
from beam_correl.dataflow.combine import SummariseSegments

OPTIONS = Options(horizon=30, segment=10, transform="diff")
LIVE_OPTIONS = LiveOptions(allowed_lateness="3h", idle_timeout="1s")


class Cell:
    """A bag, or a single value: the encoded entries of one key's state."""

    def __init__(self, entries, spec):
        self._entries, self._coder, self._is_bag = entries, spec.coder, "Bag" in type(spec).__name__

    def read(self):
        values = [self._coder.decode(entry) for entry in self._entries]
        return values if self._is_bag else next(iter(values), None)

    def add(self, value):
        self._entries.append(self._coder.encode(value))

    def write(self, value):
        self._entries[:] = [self._coder.encode(value)]

    def clear(self):
        self._entries.clear()


class Timer:
    """It never fires by itself: see `Runner.fire`."""

    def set(self, *_):
        pass

    clear = set


class Runner:
    """Takes elements through a pipeline's ParDos, one bundle at a time."""

    def __init__(self, source):
        self.source, self.steps = source, steps_of(source.pipeline)
        self.stateful = [step for step in self.steps if is_stateful(step)]
        self.state = defaultdict(list)  # encoded entries, by (the step's label, key, the cell's name)
        self.diverted = {}  # for these PCollections, elements are put in a list instead of going on
        for step in self.steps:
            if isinstance(step.transform, beam.ParDo):
                step.transform.fn.setup()

    def send(self, collection, elements, seconds=0):
        """Add elements to a PCollection, with this timestamp."""
        if collection in self.diverted:
            self.diverted[collection] += elements
            return
        for step in self.steps:
            if collection not in step.inputs:
                continue
            if not isinstance(step.transform, beam.ParDo):  # WindowInto or Flatten
                self.send(step.outputs[None], elements, seconds)
                continue
            dofn, outputs = step.transform.fn, []
            dofn.start_bundle()
            for element in elements:
                key = element[0] if step in self.stateful else None
                outputs += self._call(step, dofn.process, key, seconds, element, *step.transform.args)
            self._pass_on(step, [*outputs, *(dofn.finish_bundle() or ())], seconds)

    def fire(self, step, timer, seconds=0):
        """Fire a timer, for every key that has state."""
        (spec,) = (spec for spec in get_dofn_specs(step.transform.fn)[1] if spec.name == f"ts-{timer}")
        callback = getattr(step.transform.fn, spec._attached_callback.__name__)
        for key in sorted({key for label, key, _ in self.state if label == step.full_label}):
            self._pass_on(step, self._call(step, callback, key, seconds), seconds)

    def _call(self, step, method, key, seconds, *arguments):
        keywords = {}
        for name, parameter in inspect.signature(method).parameters.items():
            wanted = parameter.default
            if isinstance(wanted, beam.DoFn.StateParam):
                spec = wanted.state_spec
                keywords[name] = Cell(self.state[step.full_label, key, spec.name], spec)
            elif isinstance(wanted, beam.DoFn.TimerParam):
                keywords[name] = Timer()
            elif wanted is beam.DoFn.KeyParam:
                keywords[name] = key
            elif wanted is beam.DoFn.TimestampParam:
                keywords[name] = Timestamp(seconds)
            elif wanted is beam.DoFn.WindowParam:
                keywords[name] = GlobalWindow()
        return list(method(*arguments, **keywords) or ())

    def _pass_on(self, step, outputs, seconds):
        by_tag = defaultdict(list)
        for output in outputs:
            tag, value = (
                (output.tag, output.value) if isinstance(output, beam.TaggedOutput) else (None, output)
            )
            by_tag[tag].append(value.value if isinstance(value, WindowedValue) else value)
        for tag, elements in by_tag.items():
            self.send(step.outputs[tag], elements, seconds)


class LiveJob(Runner):
    """The graph that the command gives an engine for a topic, writing its tables to `output`."""

    def __init__(self, output):
        source = unbounded(beam.Pipeline("FnApiRunner"))
        tables = source | CorrelCluster(OPTIONS, LIVE_OPTIONS, ReadOptions(group_column="site"))
        _ = tables | WriteTables(output, resume=True)
        super().__init__(source)
        self.sequencer, self.fold = self.stateful
        self.edges = {
            "arrivals": self.sequencer.inputs[0],
            "segments": self.sequencer.outputs[None],
            "rejected": self.sequencer.outputs["rejected"],
            "turns": self.fold.inputs[0],
            "results": self.fold.outputs[None],
        }

    def end_input(self):
        self.fire(self.sequencer, "end")


def unbounded(pipeline):
    source = pipeline | beam.Impulse()
    source.is_bounded = False
    return source


def steps_of(pipeline):
    class Steps(PipelineVisitor, list):
        def visit_transform(self, step):
            self.append(step)

    pipeline.visit(steps := Steps())
    return list(steps)


def is_stateful(step):
    return isinstance(step.transform, beam.ParDo) and is_stateful_dofn(step.transform.fn)


def coder_of(collection):
    return beam.coders.registry.get_coder(collection.element_type)


def names_in(step):
    """What an engine knows a stateful step's state by."""
    cells, timers = get_dofn_specs(step.transform.fn)
    return {
        "label": step.full_label,
        "input": step.inputs[0].producer.full_label,
        "input_tag": step.inputs[0].tag,
        "key_coder": type(coder_of(step.inputs[0]).key_coder()).__name__,
        "state": {cell.name: type(cell).__name__ for cell in sorted(cells, key=lambda cell: cell.name)},
        "timers": {timer.name: timer.time_domain for timer in sorted(timers, key=lambda timer: timer.name)},
    }


def window_combiner():
    """The CombineFn that a local job runs on each of its windows."""
    pipeline = beam.Pipeline("FnApiRunner")
    _ = pipeline | beam.Impulse() | beam.FlatMap(lambda _: []) | SummariseSegments(OPTIONS)
    parents = (step.parent.transform for step in steps_of(pipeline))
    return next(parent.fn for parent in parents if isinstance(parent, beam.CombinePerKey))
