"""What a capable user would write instead: load everything, and cluster each window, being told k.

    python benchmarks/peers.py PEER WIDE.parquet OUT.parquet --horizon L --segment l --k K

Both peers start each window from the one before, which is several times quicker than refitting, and
far quicker than `DataFrame.corr` with a linkage.
"""

import argparse

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq


def standardised_windows(values, ends, horizon):
    has_gaps = np.isnan(values.sum())
    for end in ends:
        window = values[:, end - horizon : end]
        rows = window - (np.nanmean if has_gaps else np.mean)(window, axis=1, keepdims=True)
        if has_gaps:
            rows[np.isnan(rows)] = 0
        rows /= np.sqrt(np.vecdot(rows, rows))[:, None]
        yield rows


def fasterpam(windows, k):
    import kmedoids

    start = k
    for rows in windows:
        found = kmedoids.fasterpam(1 - rows @ rows.T, start, n_cpu=1)
        start = found.medoids
        yield found.labels


def kmeans(windows, k):
    from sklearn.cluster import KMeans

    start = {"n_init": 3, "random_state": 0}
    labels = None
    for rows in windows:
        if labels is not None:
            membership = np.eye(k)[:, labels]
            start = {
                "init": membership @ rows / membership.sum(axis=1, keepdims=True).clip(1),
                "n_init": 1,
                "tol": 0,
            }
        labels = KMeans(k, copy_x=False, **start).fit_predict(rows)
        yield labels


PEERS = {"numpy-fasterpam": fasterpam, "sklearn-kmeans": kmeans}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("peer", choices=PEERS)
    parser.add_argument("wide")
    parser.add_argument("out")
    parser.add_argument("--horizon", type=int, required=True)
    parser.add_argument("--segment", type=int, required=True)
    parser.add_argument("--k", type=int, required=True)
    parser.add_argument("--windows", type=int, help="cluster only this many")
    arguments = parser.parse_args()

    times, *streams = pq.ParquetFile(arguments.wide).read().columns
    ends = range(arguments.horizon, len(times) + 1, arguments.segment)[: arguments.windows]
    windows = standardised_windows(
        np.array([stream.to_numpy() for stream in streams]), ends, arguments.horizon
    )
    labels = np.array(list(PEERS[arguments.peer](windows, arguments.k)))
    window, stream = np.indices(labels.shape).reshape(2, -1)
    ends_at = times.take(np.array(ends)[window] - 1)
    pq.write_table(
        pa.table({"window_end": ends_at, "stream": stream, "cluster": labels.ravel()}), arguments.out
    )


if __name__ == "__main__":
    main()
