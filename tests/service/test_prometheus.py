"""History from a real Prometheus."""

import subprocess
import time

import numpy as np
import pandas as pd
import pytest
import requests

import beam_correl
from beam_correl.core.series import metric_of
from tests.reference import planted, with_gaps
from tests.service.servers import ENCODED_PASSWORD, PASSWORD, Listener, NodeExporter, Prometheus, eventually
from tests.service.support import Follower, assert_no_secret, assert_same_history, table_of

pytestmark = pytest.mark.service

WINDOWS = "--horizon", "12h", "--segment", "3h"
HASHED_PASSWORD = "$2b$04$kIlkonQFpN5hBGN4hi.Qo.RLZDGRMkADCDFk3ijcAIaFTbfxvVW12"  # bcrypt


def fleet(ticks):
    """Gauges and counters every 15 s, with gaps, and two hours without any sample."""
    frame = planted([4, 4], ticks, freq="15s").tz_localize("UTC")
    frame.iloc[:, 4:] = (10 + frame.iloc[:, 4:]).cumsum()
    frame.columns = [
        f'{m}{{host="web-{i}",job="shop"}}' for m in ("load", "sent_total") for i in (1, 2, 3, 10)
    ]
    return with_gaps(frame, 0.02).drop(frame.index[12_000:12_480]).dropna(how="all")


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    folder, frame = tmp_path_factory.mktemp("history"), fleet(30_480)
    frame.to_parquet(folder / "fleet.parquet")
    beam_correl.cluster(folder / "fleet.parquet", horizon="12h", segment="3h", output=folder / "expected")
    with Prometheus(folder).backfill(frame) as server:
        yield server


def test_30000_backfilled_steps_equal_the_same_data_from_parquet(history, command, tmp_path):
    too_long = history.get("/api/v1/query_range", query="load", start=0, end=15 * 30_000, step=15)
    assert "11,000 points" in too_long.text
    printed = command("cluster", history.url, "--query", '{job="shop"}', *WINDOWS, "--output", tmp_path)
    for name in "latest", "transforms":
        pd.testing.assert_frame_equal(table_of(tmp_path, name), table_of(history.folder / "expected", name))
    assert_same_history(tmp_path, history.folder / "expected")
    assert 'load{host="web-1"}' in printed and "job=" not in printed


def test_history_in_parts_from_python_and_then_followed(history, tmp_path):
    given = {"query": '{job="shop"}', "output": tmp_path / "out", "resume": True}
    first = beam_correl.cluster(history.url, horizon="12h", segment="3h", until="2024-01-02T07:31", **given)
    second = beam_correl.cluster(history.url, until="2024-01-04", **given)
    assert 0 < len(first.windows) < len(second.windows)
    with Follower(tmp_path, history.url, "--query", '{job="shop"}', "--until", "2024-01-07") as follower:
        eventually(lambda: "See more with" in follower.log)
    assert_same_history(follower.output, history.folder / "expected")


def test_a_follower_reports_what_retention_has_removed(history, tmp_path):
    older = fleet(13_000)[:500].shift(-1, freq="D")
    beam_correl.cluster(older, horizon="1h", output=tmp_path / "out")
    with Follower(
        tmp_path, history.url, "--query", '{job="shop"}', "--until", "2024-01-01T03:00"
    ) as follower:
        eventually(lambda: "See more with" in follower.log)
    (reason,) = table_of(follower.output, "rejected").reason
    assert reason.startswith("lost") and "2023-12-31T02:05" in reason
    assert table_of(follower.output, "windows").window_end.max() > pd.Timestamp("2024-01-01T02:50Z")


def test_an_index_and_inspect_take_a_query(history, command, tmp_path):
    words = history.url, "--query", "load", "--from", "2024-01-06"
    printed = command("inspect", *words)
    assert "usually 15s" in printed and 'load{host="web-1"}' in printed
    command("index", *words, "--follow", "--until", "2024-01-07", "--max-horizon", "1h", "--store", tmp_path)
    assert len(beam_correl.open_store(tmp_path).query("1h").assignments) == 4


def test_an_expression_a_step_and_labels_as_columns(history):
    result = beam_correl.cluster(
        history.url,
        query="2 * load",
        step="1min",
        until="2024-01-01",
        horizon="12h",
        stream_column="host",
        group_column="job",
    )
    assert set(result.windows.ticks) == {720}
    assert set(result.latest.stream) == {"web-1", "web-2", "web-3", "web-10"}
    assert set(result.latest.group) == {"shop"}


def test_pages_shrink_to_a_lower_limit(tmp_path):
    frame = fleet(13_000)[:3000]
    server = Prometheus(tmp_path).backfill(frame)
    server.command.append("--query.max-samples=2000")
    with server:
        result = beam_correl.cluster(server.url, query='{job="shop"}', horizon=600)
    pd.testing.assert_frame_equal(result.assignments, beam_correl.cluster(frame, horizon=600).assignments)


@pytest.mark.parametrize(
    ("query", "words"),
    [("load{", "parse error"), ("absent_metric", "no series"), ("load[5m]", "range vector")],
)
def test_a_bad_query_is_explained(history, command, query, words):
    assert words in command("inspect", history.url, "--query", query, status=2)


def test_a_node_exporters_own_mix_needs_no_options(command, tmp_path):
    with NodeExporter(tmp_path / "node") as node, Prometheus(tmp_path / "prometheus") as server:
        # The exporter has summaries. The buckets are those of the server that scrapes it.
        server.scrape(
            ("node", [node.address, server.address], "200ms", "(node|go|process|prometheus_http)_.*")
        )
        eventually(lambda: server.query("count_over_time(node_load1[1m]) > 100"))
        words = "cluster", server.url, "--query", '{job="node"}', "--horizon", "15s", "--segment", "3s"
        printed = command(*words, "--output", tmp_path / "out")
        command(*words, "--output", tmp_path / "raw", "--transform", "none")
        options = beam_correl.Options(horizon="9s", segment="3s")
        result = beam_correl.cluster(server.url, options, query='{job="node"}')
        assert len(result.correlations(at=result.windows.window_end.iloc[1])) > 15  # it asks the server again
        assert not options.declared_counters  # so the next input that they are used for is not affected
        types = {name: one[0]["type"] for name, one in server.get("/api/v1/metadata").json()["data"].items()}
    transforms = table_of(tmp_path / "out", "transforms").set_index("stream")["transform"]
    metrics = transforms.index.map(metric_of)
    is_counter = (metrics.map(types) == "counter") | metrics.str.endswith("_bucket")
    assert set(transforms[is_counter]) == {"rate"} and metrics.str.endswith("_bucket").any()
    assert "node_time_seconds" in metrics  # a gauge that only rises
    assert "rate" not in set(transforms[metrics.map(types) == "gauge"])

    def largest_share(folder):
        """Of the counters that move, how many one cluster has. Buckets that are copies of one another count once."""
        latest = table_of(folder, "latest").set_index("stream").reindex(transforms.index[is_counter])
        moving = latest[latest.cluster.notna()]
        moving = moving[~((moving.correlation > 0.9999) & (moving.index != moving.medoid))]
        assert len(moving) > 10
        return np.max([0, *moving[moving.status == "ok"].cluster.value_counts()]) / len(moving)

    assert largest_share(tmp_path / "out") < 0.5
    assert (
        table_of(tmp_path / "raw", "latest").query("stream.str.contains('_total')").correlation.median() > 0.9
    )
    assert table_of(tmp_path / "out", "windows").k.min() >= 2
    assert "job=" not in printed


def test_tls_a_password_and_a_token(command, tmp_path):
    cert, key, token = tmp_path / "cert.pem", tmp_path / "key.pem", tmp_path / "bearer"
    words = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1".split()  # noqa: SIM905
    subprocess.run(["openssl", *words, "-keyout", key, "-out", cert], check=True, capture_output=True)
    tls = {"cert_file": str(cert), "key_file": str(key)}
    web = {"tls_server_config": tls, "basic_auth_users": {"correl": HASHED_PASSWORD}}
    client, frame = {"verify": cert, "auth": ("correl", PASSWORD)}, fleet(13_000)[:600]
    server, asked = Prometheus(tmp_path / "server", web=web, client=client).backfill(frame), []

    def gateway(request):
        """Prometheus leaves tokens to a proxy in front of it. This one is also overloaded now and then."""
        asked.append(time.monotonic())
        if request.headers["Authorization"] != "Bearer hunter2-token":
            return 401, f"unknown: {request.headers['Authorization']}".encode()
        if len(asked) in (38, 39):
            return 503, b""
        url, form = (
            f"https://{server.address}{request.path.removeprefix('/prom')}",
            request.headers["Content-Type"],
        )
        reply = requests.request(
            request.command, url, data=request.body, headers={"Content-Type": form}, **client
        )
        return reply.status_code, reply.content

    def run(url, output, status=0):
        words = "--query", '{job="shop"}', "--horizon", "120", "--output", tmp_path / output
        return command("cluster", url, *words, status=status)

    with server, Listener(gateway) as proxy:
        secure = f"prometheus+https://correl:{ENCODED_PASSWORD}@{server.address}"
        said = [run(f"{secure}?ca_file={cert}", "tls")]
        said.append(run(secure, "none", status=2))
        assert "certificate" in said[-1]
        said.append(
            run(f"prometheus+https://correl:hunter2-wrong@{server.address}?ca_file={cert}", "none", status=2)
        )
        assert "401" in said[-1]
        token.write_text("hunter2-token\n")
        said.append(run(f"prometheus://{proxy.address}/prom?token_file={token}", "token"))
        assert asked[39] - asked[38] >= 0.5 and asked[38] - asked[37] >= 0.25
        token.write_text("hunter2-expired")
        said.append(run(f"prometheus://{proxy.address}/prom?token_file={token}", "none", status=2))
    assert_same_history(tmp_path / "token", tmp_path / "tls")
    for output in "tls", "token":
        assert_no_secret("hunter2", tmp_path / output, *said)
