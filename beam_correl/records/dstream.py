"""D-Stream (Chen and Tu, KDD 2007)."""

import numpy as np

from beam_correl.core import Floats, Ints
from beam_correl.core.errors import positive, whole
from beam_correl.records.base import StreamClusterer
from beam_correl.records.final import NOISE, Clustering, peak_labels
from beam_correl.records.scale import STEADY_WITHIN, neighbourhood_radius
from beam_correl.records.summary import OWN, WEIGHT, MicroClusters, empty_table

UPDATED, FLAGGED = OWN, OWN + 1
_WIDTH_IN_RADII = 1.2
_REMEMBERED_RADII = 12
_LARGEST_INDEX = 2.0**62


class DStream(StreamClusterer):
    """A grid of fading densities; adjacent dense cells form clusters of any shape. For few dimensions.

    A cell is a micro-cluster whose weight is its density. Its place in the grid is read from its
    centre of mass, so the grid can change its width without the records.

    Args:
        cell_width: By default it follows the distance between neighbouring records.
        dense: A cell is dense from this many times the mean density of occupied cells; the paper's C_m.
        sparse: A cell is sparse up to this many times the mean density; the paper's C_l.
        half_life: Records after which a density has halved.
        reach: A cluster claims records within this many widths of a cell's centre of mass.
        valley: Clusters that touch stay apart if the density between them falls below this share of the
            lower one's peak. With 0, all adjacent dense cells join, as in the paper.
        max_cells: Beyond this number the lightest cells are dropped.
    """

    name = "dstream"
    forgetting = ("half_life",)

    def __init__(
        self,
        *,
        cell_width: float | None = None,
        dense: float = 0.3,
        sparse: float = 0.08,
        half_life: float = 10_000.0,
        reach: float = 2.0,
        valley: float = 0.5,
        max_cells: int = 10_000,
        seed: int = 0,
    ) -> None:
        super().__init__(seed=seed)
        self.cell_width = None if cell_width is None else positive("cell_width", cell_width)
        self.dense = positive("dense", dense)
        self.sparse = positive("sparse", sparse, below=self.dense)
        self.half_life = positive("half_life", half_life)
        self.reach = positive("reach", reach)
        self.valley = positive("valley", valley, below=1) if valley != 0 else 0.0
        self.max_cells = whole("max_cells", max_cells, 1)
        self._width = self.cell_width or 0.0
        self._radii: Floats = np.empty(0)  # the neighbourhood radii of recent blocks

    def _start(self, dimensions: int) -> None:
        self._table = empty_table(dimensions, 0)
        # A cell's key is its grid index times these, modulo 2^64; a neighbour's key is one stride away.
        self._strides = np.random.default_rng(0).integers(-(2**63), 2**63, dimensions) | 1

    def _learn(self, block: Floats) -> None:
        if self.cell_width is None:
            self._follow_scale(block)
        ages = np.arange(len(block))[::-1]
        now = self._learnt + len(block) - 1
        weights, centres, scatters = self._summary()
        fading = 0.5 ** (len(block) / self.half_life)
        arrivals = MicroClusters(np.exp2(-ages / self.half_life), block, np.zeros(len(block)))
        members = MicroClusters(fading * weights, centres, fading * scatters).join(arrivals)
        cells = np.unique(self._indices(members.centres) @ self._strides, return_inverse=True)[1]
        table = members.pool(cells).table()
        np.maximum.at(table[UPDATED], cells, np.concatenate([self._table[UPDATED], now - ages]))
        table[FLAGGED, cells[: len(weights)]] = self._table[FLAGGED]
        self._table = table
        self._prune(now)

    def _follow_scale(self, block: Floats) -> None:
        """Fit the grid to the wider clusters of the recent blocks, but not to one burst of noise."""
        latest = float(self._radii[-1]) if len(self._radii) else 0.0
        if radius := neighbourhood_radius(block, latest, self._random()):
            self._radii = np.append(self._radii, radius)[-_REMEMBERED_RADII:]
            wanted = _WIDTH_IN_RADII * float(np.sort(self._radii)[3 * len(self._radii) // 4])
            if not self._width / STEADY_WITHIN <= wanted <= self._width * STEADY_WITHIN:
                self._width = wanted

    def _indices(self, points: Floats) -> Ints:
        # Until the records show a scale, only identical ones share a cell.
        width = self._width or 1e-9 * float(np.abs(points).max()) or 1.0
        return np.clip(np.floor(points / width), -_LARGEST_INDEX, _LARGEST_INDEX).astype(np.int64)

    def _mean_density(self) -> float:
        """Over the occupied cells, since the space has no known bounds."""
        return float(self._table[WEIGHT].mean())

    def _prune(self, now: int) -> None:
        """Drop the cells flagged as sporadic a block ago and untouched since, and flag the next."""
        table = self._table
        floor = (
            self.sparse * self._mean_density() * (1 - np.exp2((table[UPDATED] - now - 1) / self.half_life))
        )
        doomed = (table[FLAGGED] > 0) & (table[UPDATED] < self._learnt)
        table[FLAGGED] = table[WEIGHT] < floor
        table = table[:, ~doomed & (table[WEIGHT] > 0)]
        if table.shape[1] > self.max_cells:
            table = table[:, np.argsort(-table[WEIGHT], kind="stable")[: self.max_cells]]
        self._table = table

    def _summary(self) -> MicroClusters:
        return MicroClusters.read(self._table)

    def _cluster(self) -> Clustering:
        mean, cells = self._mean_density(), self._summary()
        cells = cells.take(cells.weights > self.sparse * mean)
        dense = (cells.weights >= self.dense * mean) & (cells.weights > 1)  # a lone record is no cluster
        cell, neighbour = self._adjacent_pairs(cells.centres)
        both = dense[cell] & dense[neighbour]
        # A cell that a shape only grazes is no valley, so densities include the neighbours'.
        around = cells.weights + np.bincount(cell, cells.weights[neighbour], len(dense))
        left, right = cell[both], neighbour[both]
        peaks = peak_labels(around, left, right, np.minimum(around[left], around[right]), self.valley)
        labels = np.where(dense, peaks, NOISE)
        # A transitional cell joins its densest dense neighbour.
        edges = np.flatnonzero(~dense[cell] & dense[neighbour])
        edges = edges[np.argsort(-cells.weights[neighbour[edges]], kind="stable")]
        transitional, first = np.unique(cell[edges], return_index=True)
        labels[transitional] = labels[neighbour[edges[first]]]
        kept = labels != NOISE
        reaches = np.full(kept.sum(), self.reach * self._width)
        return Clustering(cells.centres[kept], np.unique(labels[kept], return_inverse=True)[1], reaches)

    def _adjacent_pairs(self, centres: Floats) -> tuple[Ints, Ints]:
        """The pairs of cells that share a face, in both directions."""
        if not len(centres):
            return np.empty(0, np.int64), np.empty(0, np.int64)
        keys = self._indices(centres) @ self._strides
        order = np.argsort(keys)
        wanted = keys[:, None] + np.concatenate([self._strides, -self._strides])
        found = order[np.searchsorted(keys[order], wanted) % len(keys)]
        present = keys[found] == wanted
        return np.nonzero(present)[0], found[present]
