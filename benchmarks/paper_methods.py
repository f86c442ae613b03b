"""Every method behind one signature: (values, horizon, segment, k) → the labels of each window."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from paper_literal import literal_windows

import beam_correl
from beam_correl.baselines import AdaptiveCluster, DftCluster, SnapshotDeviation
from beam_correl.model.correl import CorrelModel, SegmentCcr
from beam_correl.ticks.segmenter import Place


def as_table(values: np.ndarray) -> pa.Table:
    return pa.table({"time": np.arange(len(values)), **{f"s{i:04d}": v for i, v in enumerate(values.T)}})


def product(values: np.ndarray, horizon: int, segment: int, k: int | None, **options) -> np.ndarray:
    """The whole job, through Beam."""
    result = beam_correl.cluster(
        as_table(values),
        horizon=horizon,
        segment=segment,
        k=k,
        time_format="ticks",
        transform="none",
        **options,
    )
    labels = result.assignments.select(["window_end", "stream", "cluster"]).to_pandas()
    return (
        labels.astype({"stream": str})
        .pivot(index="window_end", columns="stream", values="cluster")
        .to_numpy()
    )


def product_finding_k(values: np.ndarray, horizon: int, segment: int, k: int) -> np.ndarray:
    return product(values, horizon, segment, None)


def core_model(values: np.ndarray, horizon: int, segment: int, k: int) -> Iterator[np.ndarray]:
    """What the job's CombineFn and fold do for each segment, without Beam around them: like the rivals."""
    options = beam_correl.Options(horizon=horizon, segment=segment, k=k)
    model, combiner = CorrelModel(options), beam_correl.CcrCombineFn(options)
    names = tuple(f"s{i:04d}" for i in range(values.shape[1]))
    for number, stop in enumerate(range(segment, len(values) + 1, segment)):
        block = beam_correl.Block(
            np.arange(stop - segment, stop), names, values[stop - segment : stop].T.copy()
        )
        ccr = combiner.extract_output(combiner.add_input(combiner.create_accumulator(), block))
        for result in model.step(SegmentCcr(Place(number, number, stop - 1), ccr)):
            yield result.assignments.cluster


def literal(values: np.ndarray, horizon: int, segment: int, k: int) -> Iterator[np.ndarray]:
    return literal_windows(values, horizon, segment, k, adjust=False)


def dft(values: np.ndarray, horizon: int, segment: int, k: int, **options) -> Iterator[np.ndarray]:
    return (
        m.labels
        for m in _at_each_window(DftCluster(k, horizon, segment, **options), values, horizon, segment)
    )


def adaptive(values: np.ndarray, horizon: int, segment: int, k: int, **options) -> Iterator[np.ndarray]:
    for model in _at_each_window(AdaptiveCluster(), values, horizon, segment):
        yield model.query(k, horizon, **options)[0].labels


def deviation(values: np.ndarray, horizon: int, segment: int, k: int) -> Iterator[np.ndarray]:
    """It has no window, so its weights get the mean age that a window's ticks have."""
    model = SnapshotDeviation(k=k, decay=1 - 2 / (horizon + 1))
    return (m.cluster() for m in _at_each_window(model, values, horizon, segment))


def _at_each_window(model, values: np.ndarray, horizon: int, segment: int) -> Iterator:
    for stop in range(segment, len(values) + 1, segment):
        model.partial_fit(values[stop - segment : stop])
        if stop >= horizon:
            yield model
