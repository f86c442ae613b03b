"""What makes a follower a service: its file of options, its figures, its events, and staying the same size."""

import json
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

import beam_correl
from beam_correl.core import Clock
from beam_correl.core.series import having_parts, labels_of, series_name, short_names
from beam_correl.live import metrics
from beam_correl.live.events import EventFilter
from beam_correl.live.receivers import Alertmanager
from beam_correl.model.results import Alert, Assignments, Clusters, Event, WindowResult
from beam_correl.store.codec import encode_in_pieces
from beam_correl.store.output import OutputFolder
from tests.live.support import changing, lines, long, wide
from tests.service.servers import Listener
from tests.service.support import HOSTILE, Follower, table_of

SHIPPED = Path(__file__).parents[2] / "pipelines" / "service"


@pytest.fixture
def follow(command, tmp_path, monkeypatch):
    """Follows these messages to their end, in this process."""

    def run(messages, *words, output="out"):
        monkeypatch.setattr("beam_correl.live.source.POLL_BYTES", 1)
        monkeypatch.setattr("beam_correl.live.source._READ_BYTES", 30_000)
        monkeypatch.setattr("beam_correl.ticks.sequencer.GRACE_SECONDS", 0.0)
        (tmp_path / "input").write_bytes(lines(messages))
        with open(tmp_path / "input") as piped:
            monkeypatch.setattr(sys, "stdin", piped)
            words = "-", "--follow", "--resume", "--no-report", "--idle-timeout", "1ms", *words
            return command("cluster", *words, "--output", tmp_path / output)

    return run


def churning(ticks):
    """Every stream takes a new name after 120 ticks, each at its own time."""
    frame = changing(ticks).round(2)
    parts = (
        part.rename(f"{name}-{number:03}")
        for at, name in enumerate(frame)
        for number, part in frame[name].groupby((np.arange(ticks) + 7 * at) // 120)
    )
    return pd.concat(parts, axis=1, sort=True)


@pytest.mark.parametrize("shape", [long, wide])
def test_with_keep_and_changing_names_a_follower_stays_the_same_size(follow, tmp_path, shape):
    frame, out, sizes = churning(1500), tmp_path / "out", []
    for part in frame[:500], frame[500:1000], frame[1000:]:
        follow(shape(part), "--horizon", "30min", "--segment", "10min", "--keep", "2h")
        checkpoint = OutputFolder(out).checkpoints.load()
        # The model lists the streams that went silent, up to a limit of its own.
        remembered = set(re.findall(rb"c\d_\d\d-\d{3}", b"".join(encode_in_pieces(checkpoint.progress))))
        sizes.append((len(remembered), len(list(out.glob("*/*.parquet")))))
    assert frame.shape[1] > 230 and max(names for names, _ in sizes) < 80
    assert sizes[-1][1] <= sizes[0][1] + 8

    whole = beam_correl.cluster(frame, horizon="30min", segment="10min")
    kept = table_of(out, "windows").as_of
    assert pd.Timedelta("2h") <= kept.max() - kept.min() <= pd.Timedelta("2.5h")
    for name in "windows", "assignments", "events":
        rows, expected = table_of(out, name), getattr(whole, name)
        assert rows.as_of.min() >= kept.min() - pd.Timedelta("30min")
        assert len(rows[rows.as_of >= kept.min()]) == len(expected[expected.as_of >= kept.min()])
    assert OutputFolder(out).missing_files(checkpoint) == []


def test_a_batch_removes_old_windows_only_when_asked(command, tmp_path):
    frame, out = changing(900), tmp_path / "out"

    def run(ticks, *words, status=0):
        frame[:ticks].to_csv(tmp_path / "in.csv")
        return command(
            "cluster",
            tmp_path / "in.csv",
            "--horizon",
            "1h",
            "--resume",
            "--output",
            out,
            *words,
            status=status,
        )

    assert "needs a unit" in run(300, "--keep", "120", status=2) and not (out / "windows").exists()
    run(300, "--keep", "2h")
    first = table_of(out, "windows").as_of
    assert pd.Timedelta("2h") <= first.max() - first.min() <= pd.Timedelta("2.5h")
    assert "lacks" not in run(600)
    assert table_of(out, "windows").as_of.min() == first.min()
    run(900, "--keep", "2h")
    assert table_of(out, "assignments").as_of.min() >= frame.index[-1] - pd.Timedelta("2.7h")
    assert (out / "report.html").exists()


def test_rejected_records_go_with_their_windows(follow, tmp_path):
    frame = changing(900)
    for first in 0, 300, 600:
        messages = wide(frame[first : first + 300])
        follow([*messages[:50], b"broken %d" % first, *messages[50:]], "--horizon", "1h", "--keep", "2h")
    assert list(table_of(tmp_path / "out", "rejected").record) == ["broken 600"]


def test_a_webhook_that_is_down_gets_every_event_later_from_the_least_score_up(follow, tmp_path):
    frame, hook = changing(700), Listener()
    words = (
        "--horizon",
        "60",
        "--segment",
        "20",
        "--events-to",
        f"{hook.url}/hunter2?key=hunter2",
        "--min-score",
        "2",
    )
    printed = follow(wide(frame[:500]), *words)
    assert "could not be sent" in printed and "hunter2" not in printed
    with hook:
        assert "could not be sent" not in follow(wide(frame[500:]), *words)
    events, sent = table_of(tmp_path / "out", "events"), [e for post in hook.posts for e in post["events"]]
    assert 0 < (events.score >= 2).sum() < len(events)
    assert sorted(e["score"] for e in sent if e["score"] >= 2) == sorted(events.score[events.score >= 2])
    assert {e["kind"] for e in sent if e["score"] < 2} <= {"recovered"}
    assert not list((tmp_path / "out" / "_outbox").iterdir())


def window(streams, alerts=(), events=()):
    count, alert = len(streams), np.zeros(len(streams), np.int8)
    alert[list(alerts)] = Alert.STUCK
    zeros, ones = np.zeros(count, int), np.ones(count)
    assignments = Assignments(tuple(streams), zeros, zeros, ones, ones, ones, zeros, ones, alert)
    return WindowResult(
        Clock.UTC, 0, 9, 9, 9, 9.0, 0.5, assignments, Clusters(*[zeros[:1]] * 4), list(events)
    )


def test_an_alert_ends_when_its_stream_recovers_moves_or_leaves():
    chooser, names = EventFilter(3, []), "abcd"
    stuck = [Event("stuck", 0, None, name, score) for name, score in zip(names, (5, 5, 5, 1), strict=True)]
    sent, ended = chooser.take(None, window(names, range(4), stuck))
    assert ([event["stream"] for event in sent], ended) == (["a", "b", "c"], [])
    chooser = EventFilter(3, chooser.open_alerts())  # as after a restart
    assert chooser.take(None, window(names, range(4))) == ([], [])
    recoveries = [Event("recovered", 0, None, name, 0.1) for name in "ad"]
    later, ended = chooser.take(None, window("abd", (), recoveries))
    assert ([event["stream"] for event in later], ended, chooser.open_alerts()) == (["a"], sent, [])


def test_an_alert_that_came_and_went_during_an_outage_is_still_shown(monkeypatch):
    raised, _ = EventFilter(None, []).take(None, window("ab", [0], [Event("stuck", 0, None, "a", 5.0, 0)]))
    with Listener() as listener:
        receiver = Alertmanager(f"alertmanager://{listener.address}")
        monkeypatch.setattr("beam_correl.live.receivers._SHOWN_SECONDS", 0)
        receiver.send(raised, [], made_at=0)
        receiver.send([], raised, made_at=0)
        assert len(listener.posts) == 1
        receiver.renew([])
    (firing,), (resolved,) = listener.posts
    assert firing["labels"] == resolved["labels"]
    assert pd.Timestamp(resolved["endsAt"]) < pd.Timestamp.now("UTC") < pd.Timestamp(firing["endsAt"])


def test_metrics_are_capped_with_alerts_first_and_names_stay_text():
    latest = {f"g{i:03}": window([f"s{j}" for j in range(20)]) for i in range(400)}
    latest[HOSTILE[-1]], latest["z"] = window(["x"]), window(HOSTILE, alerts=range(len(HOSTILE)))
    text = generate_latest(metrics.Scrape([], latest)).decode()
    samples = [one for family in text_string_to_metric_families(text) for one in family.samples]
    assert 9_000 < len(samples) < 9_950  # which leaves room for the job's own
    assert [one.labels["stream"] for one in samples if one.labels.get("state") == "stuck"] == HOSTILE
    assert [one.value for one in samples if one.name.endswith("omitted")] == [8_007 - metrics.MOST_STREAMS]


def test_serving_on_loopback_with_a_file_of_options(tmp_path):
    frame = changing(100).rename(columns={"c0_00": HOSTILE[2]})
    (tmp_path / "in.jsonl").touch()
    settings = {"inputs": [str(tmp_path / "in.jsonl")], "horizon": 60, "segment": 30, "stalled_after": "2s"}
    (tmp_path / "job.toml").write_text(
        "\n".join(f"{key} = {json.dumps(value)}" for key, value in settings.items())
    )
    with Follower(tmp_path, "--config", tmp_path / "job.toml", "--segment", "20") as follower:
        assert "stalled" in follower.until(
            lambda: follower.get("/healthz").status_code == 503 and follower.get("/healthz").text
        )
        (tmp_path / "in.jsonl").write_bytes(lines(wide(frame)))
        follower.until(lambda: follower.get("/healthz").ok)
        follower.until(lambda: follower.metric("windows_total")[0].value == 3)
        follower.until(lambda: follower.metric("stream_cluster"))
        served = {one.labels["stream"]: one.value for one in follower.metric("stream_cluster")}
        assert served == table_of(follower.output, "latest").set_index("stream").cluster.to_dict()
        page = follower.get("/")
        assert page.ok and HOSTILE[2] not in page.text and len(page.text) > 100_000
        assert follower.get("/../in.jsonl").status_code == 404
        assert follower.get("/", headers={"Host": "example.org"}).status_code == 403
        log = follower.log
        follower.stop()
    assert f"http://127.0.0.1:{follower.port}/" in log and "has written" in log
    assert all(re.match(r"\d{4}-\d\d-\d\dT[\d:]{8}Z beam-correl: ", line) for line in log.splitlines())


@pytest.mark.parametrize(
    ("toml", "words", "said"),
    [
        ("horizn = 60", [], "'horizn'"),
        ("horizon = ", [], "not TOML"),
        ('follow = "yes"', [], "true or false"),
        ("serve = 9464", [], "--serve needs --follow"),
        ('serve = "a b"', ["--follow"], "HOST:PORT"),
        ("min-score = 3", ["--follow"], "--events-to"),
        ('events-to = "mailto:hunter2"', ["--follow"], "alertmanager://"),
        ('events-to = "http://me:hunter2/x@127.0.0.1"', ["--follow"], "%2F"),
        ('keep = "1d"', ["--runner", "FlinkRunner"], "this machine"),
    ],
)
def test_bad_options_stop_a_job_before_it_writes(command, tmp_path, toml, words, said):
    (tmp_path / "job.toml").write_text(toml)
    words = "in.csv", "--config", tmp_path / "job.toml", "--horizon", 60, "--output", tmp_path / "out", *words
    printed = command("cluster", *words, status=2)
    assert said in printed and "hunter2" not in printed and not (tmp_path / "out").exists()


def test_toml_gives_lists_tables_dates_and_switches(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    changing(200).to_csv("in.csv")
    toml = 'inputs = "in.csv"\noutput = "out"\nhorizon = 60\nresume = true\nabsolute = false\n'
    toml += "from = 2024-01-01T01:00:00\n"
    Path("job.toml").write_text(toml + 'exclude = ["c0*", "c1_00"]\n[transform-for]\n"c2*" = "diff"')
    command("cluster", "--config", "job.toml")
    assert table_of(tmp_path / "out", "transforms")["transform"].value_counts().to_dict() == {
        "diff": 6,
        "none": 5,
    }
    assert table_of(tmp_path / "out", "windows").window_start.min() == pd.Timestamp("2024-01-01 01:00")
    command("cluster", "--config=job.toml", "--exclude=c2*", "--overwrite")
    assert len(table_of(tmp_path / "out", "transforms")) == 12


def test_the_units_command_takes_the_shipped_job(command, tmp_path, monkeypatch):
    unit, taken = (SHIPPED / "beam-correl@.service").read_text(), []
    line = re.search("ExecStart=(.*)", unit.replace("\\\n", ""))[1]
    line = line.replace("${CREDENTIALS_DIRECTORY}", SHIPPED.as_posix()).replace("${STATE_DIRECTORY}", "state")
    monkeypatch.setattr("beam_correl.cli.cluster.run", taken.append)
    command(*shlex.split(line)[1:])
    for key, value in tomllib.loads((SHIPPED / "job.toml").read_text()).items():
        assert getattr(taken[0], key.replace("-", "_")) in (value, str(value))
    assert taken[0].follow and taken[0].resume and taken[0].output == "state"
    if shutil.which("systemd-analyze"):
        (copy := tmp_path / "beam-correl@job.service").write_text(
            unit.replace("/opt/beam-correl/bin/beam-correl", sys.executable)
        )
        done = subprocess.run(["systemd-analyze", "verify", copy], capture_output=True, text=True)
        assert done.returncode == 0 and "beam-correl" not in done.stderr, done.stderr


def test_shared_labels_are_left_out_and_a_part_finds_a_stream(command, tmp_path):
    frame, hosts = changing(100), ["web-1", "web-10", *HOSTILE, *(f"db-{i}" for i in range(10))]
    frame.columns = names = [series_name("load", {"job": "shop", "host": host}) for host in hosts]
    assert [labels_of(name)["host"] for name in names] == hosts
    assert [labels_of(name) for name in short_names(names).values()] == [{"host": host} for host in hosts]
    assert short_names([*names, "plain"]) == short_names(names[:1]) == {}
    assert having_parts("load host=web-1", names) == having_parts('load{host="web-1"}', names) == names[:1]
    beam_correl.cluster(frame, horizon=60, output=tmp_path)
    for words in [], ["--stream", "web-1"], ["--neighbours", "--stream", "b-10"], ["--neighbours"]:
        rest = command("show", tmp_path, *words).partition("\n")[2]
        assert "load{host=" in rest and "job=" not in rest
    assert (
        json.loads(command("show", tmp_path, "--stream", "web-1", "--format", "json"))[0]["stream"]
        == names[0]
    )
    assert "2 streams" in command("show", tmp_path, "--stream", "web", status=2)
