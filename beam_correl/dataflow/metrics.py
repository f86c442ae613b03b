"""The job's Beam metrics. All are updated once a segment or once a batch of records, never once a value."""

import time

from apache_beam.metrics import Metrics

from beam_correl.core import Clock
from beam_correl.model.correl import SegmentCcr
from beam_correl.model.results import WindowResult
from beam_correl.report.sketch import SketchingModel

NAMESPACE = "beam_correl"

TICKS = Metrics.counter(NAMESPACE, "ticks")
WINDOWS = Metrics.counter(NAMESPACE, "windows")
REJECTED = Metrics.counter(NAMESPACE, "rejected")
REPEATS = Metrics.counter(NAMESPACE, "repeats")
VALUES_READ = Metrics.counter(NAMESPACE, "values_read")
K = Metrics.gauge(NAMESPACE, "k")
LAG = Metrics.gauge(NAMESPACE, "lag_ms")
WINDOW_TIME = Metrics.distribution(NAMESPACE, "window_us")


class MeteredModel(SketchingModel):
    def step(self, item: SegmentCcr) -> list[WindowResult]:
        began = time.perf_counter_ns()
        results = super().step(item)
        if item.place.is_provisional:
            return results
        TICKS.inc(item.ccr.ticks if item.ccr else 0)
        for result in results:
            WINDOWS.inc()
            WINDOW_TIME.update((time.perf_counter_ns() - began) // 1000)
            K.set(len(result.clusters.id))
            if result.clock is not Clock.TICKS:
                LAG.set((time.time_ns() - result.as_of) // 1_000_000)
        return results
