"""Speed and quality of the record-level algorithms.

    python benchmarks/records.py speed [--records N] [--peer-share FRACTION]
    python benchmarks/records.py quality DATA

`speed` times learning and the final clustering, for ours and for each installed peer (scikit-learn,
river, CapyMOA), on one thread. `quality` needs a folder with s-set1.csv and chameleon-t7-10k.csv.
"""

import argparse
import importlib.util
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from sklearn import cluster
from sklearn.metrics import adjusted_rand_score, pairwise_distances_argmin
from threadpoolctl import threadpool_limits

from beam_correl.records import ALGORITHMS, DenStream, DStream, KClusterer, StreamClusterer, create

K = 10
GOOD_INDEX = 0.95
SCORED = 2000  # the index is taken on this many of the last records
AFFINITY_RECORDS = 1000

# A learner is given records, and returns what is timed: a function that learns them and returns a predictor.
Predictor = Callable[[np.ndarray], np.ndarray]
Learner = Callable[[np.ndarray], Callable[[], Predictor]]


def blobs(count: int, dimensions: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Ten unit Gaussians with random centres at least 10 apart, in random order."""
    random, half_side = np.random.default_rng(seed), 10 if dimensions >= 10 else 30
    while True:
        centres = random.uniform(-half_side, half_side, (K, dimensions))
        if np.linalg.norm(centres[:, None] - centres, axis=2)[np.triu_indices(K, 1)].min() >= 10:
            labels = random.integers(K, size=count)
            return centres[labels] + random.standard_normal((count, dimensions)), labels


def dimensions_for(name: str) -> int:
    return 3 if name == "dstream" else 10


def default_model(name: str, k: int = K, seed: int = 0) -> StreamClusterer:
    return create(name, k if issubclass(ALGORITHMS[name], KClusterer) else None, seed)


def ours(name: str, records: np.ndarray) -> Callable[[], Predictor]:
    def learn() -> Predictor:
        model = default_model(name).partial_fit(records)
        model.predict(records[:1])  # runs the final step
        return model.predict

    return learn


def sklearn_birch(threshold: float, records: np.ndarray) -> Callable[[], Predictor]:
    return lambda: cluster.Birch(threshold=threshold, n_clusters=K, compute_labels=False).fit(records).predict


def sklearn_affinity(records: np.ndarray) -> Callable[[], Predictor]:
    return lambda: cluster.AffinityPropagation(random_state=0).fit(records).predict


def river_learner(name: str, settings: dict, records: np.ndarray) -> Callable[[], Predictor]:
    import river.cluster

    rows = [dict(enumerate(row)) for row in records.tolist()]

    def learn() -> Predictor:
        model = getattr(river.cluster, name)(**settings)
        for row in rows:
            model.learn_one(row)
        return lambda points: np.array([model.predict_one(dict(enumerate(row))) for row in points.tolist()])

    return learn


def capymoa_clustream(kernels: int, records: np.ndarray) -> Callable[[], Predictor]:
    from capymoa.cluster import Clustream
    from capymoa.stream import NumpyStream

    stream = NumpyStream(records, np.arange(len(records)) % 2, target_type="categorical")
    instances = list(stream)

    def learn() -> Predictor:
        model = Clustream(stream.get_schema(), time_window=len(records), max_num_kernels=kernels)
        for instance in instances:
            model.train(instance)
        micro = model.get_micro_clustering_result()
        final = cluster.KMeans(K, n_init=3, random_state=0)
        final.fit(micro.get_centers(), sample_weight=micro.get_weights())
        return lambda points: pairwise_distances_argmin(points, final.cluster_centers_)

    return learn


@dataclass(frozen=True)
class Peer:
    package: str
    prefix: int  # the records it runs on, so that the whole benchmark stays short
    settings: dict[str, Learner]


PEERS = {
    "Birch": Peer(
        "sklearn", 1_000_000, {f"threshold={t}": partial(sklearn_birch, t) for t in (3.5, 4.0, 4.5)}
    ),
    "DenStream": Peer(
        "river",
        200_000,
        {
            f"epsilon={e}": partial(
                river_learner, "DenStream", {"epsilon": e, "decaying_factor": 0.01, "mu": 5, "beta": 0.5}
            )
            for e in (3.5, 4.0, 5.0)
        },
    ),
    "STREAMKMeans": Peer(
        "river",
        200_000,
        {
            f"chunk_size={chunk}": partial(
                river_learner,
                "STREAMKMeans",
                {"n_clusters": K, "chunk_size": chunk, "halflife": 0.5, "sigma": 0.5, "seed": 0},
            )
            for chunk in (10, 100, 1000)
        },
    ),
    # As many micro-clusters as ours keeps: fewer would be a coarser summary, not the same job.
    "Clustream": Peer("capymoa", 50_000, {"max_num_kernels=100": partial(capymoa_clustream, 10 * K)}),
}

# Each of ours, its peer, and the ratio that it should reach.
TARGETS = {
    "birch": ("Birch", 10),
    "stream": ("STREAMKMeans", 10),
    "clustream": ("Clustream", 10),
    "denstream": ("DenStream", 10),
    "dstream": ("Birch", 4),
    "streaming-kmeans": ("Birch", 4),
    "strap": ("Birch", 4),
    "kap": ("AffinityPropagation", 1),
}


def run(learner: Learner, count: int, dimensions: int = 10) -> tuple[float, float]:
    """Records a second, and the adjusted Rand index."""
    records, labels = blobs(count, dimensions)
    learn = learner(records)
    start = time.perf_counter()
    predict = learn()
    seconds = time.perf_counter() - start
    return count / seconds, adjusted_rand_score(labels[-SCORED:], predict(records[-SCORED:]))


def best_setting(peer: Peer, count: int) -> str:
    """The fastest setting that reaches a good index, or failing that comes close to the best one."""
    trials = {setting: run(learner, count) for setting, learner in peer.settings.items()}
    enough = min(GOOD_INDEX, max(index for _, index in trials.values()) - 0.02)
    return max((rate, setting) for setting, (rate, index) in trials.items() if index >= enough)[1]


def speed(records: int, peer_share: float) -> None:
    rates = {}
    print("| Peer | Setting | Records | Records a second | Index |\n|---|---|--:|--:|--:|")
    affinity = Peer("sklearn", AFFINITY_RECORDS, {"defaults": sklearn_affinity})
    for name, peer in (PEERS | {"AffinityPropagation": affinity}).items():
        if not importlib.util.find_spec(peer.package):
            print(f"| {peer.package} {name} | not installed | | | |")
            continue
        count = min(records, peer.prefix if peer is affinity else max(SCORED, int(peer_share * peer.prefix)))
        setting = best_setting(peer, min(count, 20_000))  # also warms the peer up
        rates[name], index = run(peer.settings[setting], count)
        print(
            f"| {peer.package} {name} | {setting} | {count:,} | {rates[name]:,.0f} | {index:.3f} |",
            flush=True,
        )

    print("\n| Ours | Records | Records a second | Index | Peer | Ratio | Target |")
    print("|---|--:|--:|--:|---|--:|--:|")
    for name, (peer_name, target) in TARGETS.items():
        count = min(records, AFFINITY_RECORDS) if name == "kap" else records
        run(partial(ours, name), min(count, 5000), dimensions_for(name))  # compiles, or loads the cache
        rate, index = run(partial(ours, name), count, dimensions_for(name))
        ratio = f"{rate / rates[peer_name]:.1f}" if peer_name in rates else "-"
        print(
            f"| {name} | {count:,} | {rate:,.0f} | {index:.3f} | {peer_name} | {ratio} | {target} |",
            flush=True,
        )


def quality(folder: Path) -> None:
    """Print the lowest adjusted Rand index over five seeds, with noise counted as one more cluster."""
    seeds = range(5)

    def index(model: StreamClusterer, records: np.ndarray, labels: np.ndarray, lead: int = 0) -> float:
        model.partial_fit(np.tile(records[0], (lead, 1))).partial_fit(records)
        return adjusted_rand_score(labels, model.predict(records))

    def read(name: str) -> tuple[np.ndarray, np.ndarray]:
        table = np.loadtxt(folder / f"{name}.csv", str, delimiter=",", skiprows=1)
        return table[:, :-1].astype(float), table[:, -1]

    s_set, chameleon = read("s-set1"), read("chameleon-t7-10k")
    print("| Algorithm | Blobs | × 1e-9 | × 1e9 | Sorted | Identical start | s-set1 | chameleon |")
    print("|---" + "|--:" * 7 + "|")
    for name in ALGORITHMS:
        rows = []
        for seed in seeds:
            records, labels = blobs(10_000, dimensions_for(name), seed)
            order, model = np.argsort(labels, kind="stable"), partial(default_model, name, seed=seed)
            rows.append(
                [
                    *(index(model(), scale * records, labels) for scale in (1, 1e-9, 1e9)),
                    index(model(), records[order], labels[order]),
                    index(model(), records, labels, lead=3700),
                    index(model(15), *s_set),
                    index(model(9), *chameleon),
                ]
            )
        print(
            f"| {name} | " + " | ".join(f"{value:.3f}" for value in np.min(rows, axis=0)) + " |", flush=True
        )
    print("\n| Settings | chameleon |\n|---|--:|")
    for algorithm, settings in (
        (DenStream, {"epsilon": 7, "mu": 6, "reach": 3, "valley": 0}),
        (DStream, {"cell_width": 12, "dense": 0.8, "valley": 0}),
    ):
        call = ", ".join(f"{key}={value}" for key, value in settings.items())
        print(f"| `{algorithm.__name__}({call})` | {index(algorithm(**settings), *chameleon):.3f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    modes = parser.add_subparsers(dest="mode", required=True)
    timed = modes.add_parser("speed")
    timed.add_argument("--records", type=int, default=1_000_000)
    timed.add_argument(
        "--peer-share", type=float, default=1.0, help="scales the prefix that each peer runs on"
    )
    modes.add_parser("quality").add_argument("data", type=Path)
    args = parser.parse_args()
    with threadpool_limits(1):
        if args.mode == "speed":
            speed(args.records, args.peer_share)
        else:
            quality(args.data)


if __name__ == "__main__":
    main()
