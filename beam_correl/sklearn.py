"""Cluster a table's features inside a scikit-learn pipeline. It needs `pip install 'beam-correl[sklearn]'`."""

from typing import Any

import numpy as np
import pyarrow as pa
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from beam_correl.api import cluster
from beam_correl.core import Floats, Ints, arrow

_FEWEST_SAMPLES = 3
_POOLINGS = ("medoid", "mean")


class CorrelAgglomeration(TransformerMixin, BaseEstimator):
    """Replace each cluster of correlated features by one feature, as `FeatureAgglomeration` does.

    The samples are one window, and their values are correlated as they are. NaN is a gap.

    Args:
        n_clusters: How many clusters to find. By default, that is found too.
        pooling: "medoid" keeps each cluster's most typical feature. "mean" takes the mean of its features.
        min_correlation: A feature that correlates less with its medoid is not dropped: it gets a cluster of its
            own. So does a feature whose cluster chance could explain. This can give more than `n_clusters`.
        absolute: Let mirror images share a cluster. "mean" then turns each to face its medoid.

    Attributes:
        labels_: Each feature's cluster, numbered from 0 in the order of the medoids.
        n_clusters_: How many there are.
        medoids_: For each cluster, the index of its medoid.
        correlations_: Each feature's correlation with its medoid.
    """

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        pooling: str = "medoid",
        min_correlation: float = 0.5,
        absolute: bool = False,
    ) -> None:
        self.n_clusters, self.pooling = n_clusters, pooling
        self.min_correlation, self.absolute = min_correlation, absolute

    def fit(self, X: Any, y: Any = None) -> "CorrelAgglomeration":
        if self.pooling not in _POOLINGS:
            raise ValueError(f"pooling must be 'medoid' or 'mean', not {self.pooling!r}.")
        if not 0 <= self.min_correlation <= 1:
            raise ValueError(f"min_correlation must be from 0 to 1, not {self.min_correlation!r}.")
        values = validate_data(
            self, X, dtype=np.float64, ensure_all_finite="allow-nan", ensure_min_samples=_FEWEST_SAMPLES
        )
        medoids, correlations = self._medoids(values)
        is_represented = (np.abs(correlations) if self.absolute else correlations) >= self.min_correlation
        medoids = np.where(is_represented, medoids, np.arange(len(medoids)))
        self.medoids_, self.labels_ = np.unique(medoids, return_inverse=True)
        self.n_clusters_, self.correlations_ = len(self.medoids_), np.where(is_represented, correlations, 1.0)
        return self

    def transform(self, X: Any) -> Floats:
        check_is_fitted(self)
        values = validate_data(
            self, X, dtype=[np.float64, np.float32], ensure_all_finite="allow-nan", reset=False
        )
        if self.pooling == "medoid":
            return np.asarray(values[:, self.medoids_])
        order = self.labels_.argsort(kind="stable")
        starts = self.labels_[order].searchsorted(np.arange(self.n_clusters_))
        facing = (values * np.copysign(1, self.correlations_))[:, order]
        sums, counts = (
            np.add.reduceat(a, starts, axis=1) for a in (np.nan_to_num(facing), 1.0 * (facing == facing))
        )
        return np.asarray(sums / np.where(counts, counts, np.nan), values.dtype)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Each medoid's name. A mean of several features has `_mean` after it."""
        names = OneToOneFeatureMixin.get_feature_names_out(self, input_features)[self.medoids_]
        are_means = (np.bincount(self.labels_) > 1) & (self.pooling == "mean")
        return np.array(
            [name + "_mean" * bool(is_mean) for name, is_mean in zip(names, are_means, strict=True)], object
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan, tags.transformer_tags.preserves_dtype = True, ["float64", "float32"]
        return tags

    def _medoids(self, values: Floats) -> tuple[Ints, Floats]:
        """Each feature's medoid and its correlation with that, which is NaN unless its status is `ok`."""
        values, count = values[~np.isnan(values).all(axis=1)], values.shape[1]
        medoids, correlations = np.arange(count), np.full(count, np.nan)
        if len(values) < _FEWEST_SAMPLES:
            return medoids, correlations
        columns = {"time": np.arange(len(values)), **{f"f{at}": values[:, at] for at in range(count)}}
        rows = cluster(
            pa.table(columns),
            horizon=len(values),
            segment=len(values),
            k=self.n_clusters,
            absolute=self.absolute,
            transform="none",
            layout="wide",
            time_column="time",
            time_format="ticks",
            missing="",
        ).latest
        rows = arrow.filtered(rows, np.array(arrow.to_texts(rows["status"])) == "ok")
        features, theirs = ([int(name[1:]) for name in rows[one].to_pylist()] for one in ("stream", "medoid"))
        medoids[features], correlations[features] = theirs, arrow.numbers(rows["correlation"])
        return medoids, correlations
