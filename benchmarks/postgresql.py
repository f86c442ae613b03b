"""Time `beam-correl cluster` on long rows in PostgreSQL, beside pandas' read_sql and pivot followed by a peer.

    python -m benchmarks.postgresql [--rows 5000000] [--streams 1000] [--runs 1]

It starts a PostgreSQL of its own, as the tests do. pandas reads through SQLAlchemy and psycopg, as most scripts do,
and then through ADBC, the client that beam-correl uses. The faster of the two peers counts. Each figure is for whole
processes. The pivot's writing of its result, which a single script would not need, is left out.
"""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks.peers import PEERS
from benchmarks.processes import COMMAND, measure
from tests.service.servers import PostgreSql

CLUSTERS = 8
QUERY = "SELECT time, stream, value FROM metrics"

FILL = """
CREATE TABLE metrics AS
WITH signals AS MATERIALIZED (
    SELECT tick, part, random() AS signal FROM generate_series(1, {ticks}) tick, generate_series(0, {clusters} - 1) part
)
SELECT timestamptz '2024-01-01Z' + tick * interval '15s' AS time, 'host-' || member AS stream,
    signal + random() AS value
FROM signals, generate_series(part, {streams} - 1, {clusters}) member
"""

PIVOT = """
import sys, time
import pandas as pd

client, url, query, target = sys.argv[1:]
if client == "ADBC":
    from adbc_driver_postgresql.dbapi import connect
    with connect(url) as connection:
        rows = pd.read_sql(query, connection)
else:
    rows = pd.read_sql(query, url.replace("postgresql:", "postgresql+psycopg:"))
wide = rows.pivot(index="time", columns="stream", values="value").reset_index()
started = time.perf_counter()
wide.to_parquet(target, index=False, compression=None, use_dictionary=False)
print(time.perf_counter() - started)
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--streams", type=int, default=1_000)
    parser.add_argument("--horizon", type=int, default=480)
    parser.add_argument("--segment", type=int, default=40)
    parser.add_argument("--runs", type=int, default=1)
    args = parser.parse_args()
    lengths = "--horizon", args.horizon, "--segment", args.segment

    def median(*command: object, less_printed: bool = False) -> tuple[float, float]:
        costs = [measure(*command) for _ in range(args.runs)]
        seconds = (cost.seconds - (float(cost.printed) if less_printed else 0) for cost in costs)
        return statistics.median(seconds), max(cost.megabytes for cost in costs)

    with PostgreSql() as database, tempfile.TemporaryDirectory() as scratch:
        wide, labels, results = (
            Path(scratch, name) for name in ("wide.parquet", "labels.parquet", "results")
        )
        database.run(FILL.format(ticks=args.rows // args.streams, streams=args.streams, clusters=CLUSTERS))
        database.run("VACUUM ANALYZE metrics")  # or the first to read the rows would pay for marking them
        ours, our_peak = median(
            COMMAND, "cluster", database.url, "--query", QUERY, *lengths, "--output", results, "--overwrite"
        )
        pivots = {
            client: median(sys.executable, "-c", PIVOT, client, database.url, QUERY, wide, less_printed=True)
            for client in ("psycopg", "ADBC")
        }
        script = Path(__file__).with_name("peers.py")
        peers = {
            name: median(sys.executable, script, name, wide, labels, *lengths, "--k", CLUSTERS)
            for name in PEERS
        }
    fastest = min(peers, key=peers.__getitem__)
    print(
        f"| pandas' client | beam-correl | Memory | pandas and {fastest} | Memory | Ratio |\n|---"
        + "|--:" * 5
        + "|"
    )
    for client, (seconds, peak) in pivots.items():
        theirs, peak = seconds + peers[fastest][0], max(peak, peers[fastest][1])
        print(
            f"| {client} | {ours:.1f} s | {our_peak:,.0f} MB | {theirs:.1f} s | {peak:,.0f} MB | {theirs / ours:.1f}x |"
        )


if __name__ == "__main__":
    main()
