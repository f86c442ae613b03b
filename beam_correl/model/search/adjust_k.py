"""Chen's adjust_k, with a cost that can rise: the streams' misfit plus a price for every cluster."""

import math

import numpy as np

from beam_correl.core.arrays import Floats
from beam_correl.model.search import constants
from beam_correl.model.search.births import with_births
from beam_correl.model.search.moves import Merges, Splits, apply
from beam_correl.model.search.partition import Partition
from beam_correl.model.search.penalty import Penalty


class AdjustK:
    """Improves one window's partition by splits, merges and births, keeping k between `fewest` and `most`."""

    def __init__(
        self, partition: Partition, loadings: Floats, penalty: Penalty, fewest: int, most: int, seed: int
    ) -> None:
        self.partition = partition
        self.loadings = loadings
        self._penalty = penalty
        self._fewest, self._most = (min(bound, len(loadings)) for bound in (fewest, most))
        self._seed = seed

    def is_worthwhile(self, steps: int) -> bool:
        """A quick look, which spares most windows the search."""
        self._propose(steps, polish=0)
        splits, merges, k = self._splits, self._merges, self.partition.k
        if self._plain_merges():
            return True
        pair = merges.closest()
        return bool(
            (k < self._most and (splits.gain > constants.PROMISING_SPLIT * splits.price).any())
            or (k > self._fewest and merges.loss[pair] < constants.PROMISING_MERGE * merges.price[pair])
            or merges.loss[pair] < constants.PROMISING_MERGE * splits.gain.max()
            or self._births(np.random.default_rng(self._seed)) is not self.partition
        )

    def run(self, start_from: int = 1) -> None:
        rng = np.random.default_rng(self._seed)
        self._reach(min(max(start_from, self._fewest), self._most), rng)
        for _ in range(constants.MAX_MOVES):
            self._improve(rng)
            before, born = self.partition.k, self._births(rng)
            if born is self.partition:
                return
            self._adopt(born)
            self._improve(rng)
            if self.partition.k <= before:
                return

    def _reach(self, at_least: int, rng: np.random.Generator) -> None:
        """Bring k within bounds, whatever the cost."""
        while (missing := at_least - self.partition.k) > 0:
            self._propose_afresh(rng)
            widest, spread = self._splits.widest(), self._splits.spread
            if widest:
                alike = [
                    cluster
                    for cluster in widest[1:missing]
                    if spread[cluster] > constants.ALIKE_SPREAD * spread[widest[0]]
                ]
                self._adopt(self._moved([widest[0], *alike], []))
            else:  # only identical streams are left together
                labels = self.partition.labels.copy()
                labels[self.partition.members[self.partition.sizes.argmax()][-1]] = self.partition.k
                self.partition = self.partition.relabelled(labels)
        while self.partition.k > self._most:
            self._propose(steps=1, polish=0)
            self._adopt(self._moved([], [self._merges.closest()]))

    def _improve(self, rng: np.random.Generator) -> None:
        seen = set()
        for _ in range(constants.MAX_MOVES):
            state = (self.partition.k, round(self.partition.cost, 2))
            if state in seen:  # estimates can disagree with k-means, and go round in a circle
                return
            seen.add(state)
            self._propose_afresh(rng)
            if split := self._plain_splits():
                self._adopt(self._moved(split, []))
            elif merge := self._plain_merges():
                self._adopt(self._moved([], merge))
            elif winner := self._best_trial():
                self._adopt(winner)
            else:
                return

    def _plain_splits(self) -> list[int]:
        splits = self._splits
        factor = np.where(
            splits.price < self._penalty.per_cluster, 1 + constants.WINNING_MARGIN, constants.PLAIN_SPLIT
        )
        plain = splits.gain > factor * splits.price
        return [c for c in splits.widest() if plain[c]][: max(0, self._most - self.partition.k)]

    def _plain_merges(self) -> list[tuple[int, int]]:
        plain = self._merges.plain
        return self._merges.cheapest(plain, self.partition.k - self._fewest) if plain.any() else []

    def _best_trial(self) -> Partition | None:
        """Try splitting the widest cluster, merging the closest two, and both; k-means judges each."""
        splits, merges, k = self._splits, self._merges, self.partition.k
        widest, pair = splits.widest(), merges.closest()
        trials: list[tuple[list[int], list[tuple[int, int]]]] = []
        if widest and k < self._most and splits.gain[widest[0]] > 0:
            trials.append((widest[:1], []))
        if k > self._fewest and merges.loss[pair] < constants.PROMISING_MERGE * merges.price[pair]:
            trials.append(([], [pair]))
        other = [cluster for cluster in widest if cluster not in pair][:1]
        if other and merges.loss[pair] < constants.PROMISING_MERGE * max(
            splits.gain[other[0]], merges.price[pair]
        ):
            trials.append((other, [pair]))

        winner, best = None, 0.0
        for split, merge in trials:
            trial = self._moved(split, merge).refined(self._penalty.chance, constants.TRIAL_ROUNDS)
            paid, refunded = sum(splits.price[c] for c in split), sum(merges.price[p] for p in merge)
            price = 0.0 if self._fewest == self._most else paid - refunded
            change = trial.cost - self.partition.cost + price + constants.WINNING_MARGIN * max(paid, refunded)
            if change < best:
                winner, best = trial, change
        return winner

    def _births(self, rng: np.random.Generator) -> Partition:
        return with_births(self.partition, self._penalty, self._most - self.partition.k, rng)

    def _propose(self, steps: int, polish: int) -> None:
        self._splits = Splits.propose(self.partition, self.loadings, self._penalty, steps, polish)
        self._known_merges: Merges | None = None
        self.loadings = self._splits.loadings

    @property
    def _merges(self) -> Merges:
        """Worked out when first wanted, which is never while there are plain splits."""
        self._known_merges = self._known_merges or Merges.propose(self.partition, self._penalty)
        return self._known_merges

    def _propose_afresh(self, rng: np.random.Generator) -> None:
        """A shake frees the power steps from a direction that the last move has used up."""
        shake = rng.standard_normal(len(self.loadings), np.float32)
        centred = self.loadings - self.loadings.sum() / len(shake)
        self.loadings = (
            self.loadings
            + (constants.SHAKE * math.sqrt(centred.dot(centred) / len(shake)) + constants.LEAST_SHAKE) * shake
        )
        self._propose(steps=constants.POWER_STEPS, polish=constants.POLISH_ROUNDS)

    def _moved(self, split: list[int], merge: list[tuple[int, int]]) -> Partition:
        return apply(self.partition, self._splits, self._merges if merge else None, split, merge)

    def _adopt(self, partition: Partition) -> None:
        self.partition = partition.refined(self._penalty.chance)
