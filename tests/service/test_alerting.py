"""From an exporter through Prometheus and a follower to Alertmanager, while each of them is killed."""

import itertools
import json
import re
import subprocess
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily

from beam_correl.core.series import series_name
from tests.service.servers import ENCODED_PASSWORD, Alertmanager, Listener, Prometheus, program
from tests.service.support import HOSTILE, Follower, assert_no_secret, assert_same_history, table_of

pytestmark = pytest.mark.service

RULES = Path(__file__).parents[2] / "pipelines" / "service" / "alerts.yml"
HOSTS = [*HOSTILE, *(f"db-{i}" for i in range(6))]
WINDOWS = "--query", "load", "--horizon", "10s", "--segment", "2s"


class Exporter:
    """Two pools of six hosts, of which the `frozen` ones repeat one value."""

    def __init__(self):
        self.frozen, self._rng = set(), np.random.default_rng(0)

    def __call__(self, request):
        return 200, generate_latest(self)

    def collect(self):
        family = GaugeMetricFamily("load", "Made up.", labels=["host"])
        values = self._rng.standard_normal(2).repeat(6) + 0.3 * self._rng.standard_normal(12)
        for host, value in zip(HOSTS, values, strict=True):
            family.add_metric([host], 0.25 if host in self.frozen else value)
        return [family]


def told(listener, name, status):
    """The labels of the alerts that Alertmanager has passed on."""
    alerts = itertools.chain.from_iterable(post["alerts"] for post in listener.posts)
    return [one["labels"] for one in alerts if (one["labels"]["alertname"], one["status"]) == (name, status)]


def test_a_broken_stream_raises_an_alert_that_resolves_whatever_is_killed(command, tmp_path):
    exporter = Exporter()
    with (
        Listener(exporter) as hosts,
        Listener() as pager,
        Alertmanager(tmp_path / "alertmanager", pager.url) as alertmanager,
        Prometheus(tmp_path / "prometheus") as prometheus,
    ):
        source, receiver = (
            one.url.replace("//", f"//me:{ENCODED_PASSWORD}@") for one in (prometheus, alertmanager)
        )
        start = str(int(time.time()))
        follower = Follower(
            tmp_path, source, *WINDOWS, "--from", start, "--events-to", receiver, "--stalled-after", "2s"
        )
        prometheus.scrape(
            ("shop", [hosts.address], "100ms", ".*"),
            ("beam-correl", [f"127.0.0.1:{follower.port}"], "1s", ".*"),
        )

        def more_windows(count):
            before = follower.windows
            follower.until(lambda: follower.windows >= before + count)

        def stuck():
            return [alert["labels"]["host"] for alert in alertmanager.firing("BeamCorrelStuck")]

        with follower:
            more_windows(3)
            assert follower.get("/healthz").status_code == 200 and not stuck()
            exporter.frozen.add(HOSTS[1])
            assert follower.until(stuck) == [HOSTS[1]]
            name = series_name("load", {"host": HOSTS[1], "instance": hosts.address, "job": "shop"})
            assert follower.until(lambda: told(pager, "BeamCorrelStuck", "firing"))[0]["stream"] == name

            # The shipped rule's own expression finds it too, in what Prometheus has scraped from the follower.
            rule = re.search("expr: (beam_correl_stream_state.*)", RULES.read_text())[1]
            follower.until(lambda: name in [one["metric"]["stream"] for one in prometheus.query(rule)])
            scraped = {one["metric"]["stream"] for one in prometheus.query("beam_correl_stream_strength")}
            assert scraped <= set(table_of(follower.output, "transforms").stream) and len(scraped) >= 11
            metrics = follower.get("/metrics").text
            check = subprocess.run(
                [program("promtool"), "check", "metrics"], input=metrics, text=True, capture_output=True
            )
            assert (check.returncode, check.stderr) == (0, "")

            # Alertmanager forgets its alerts, and the follower must not.
            with follower.killed():
                alertmanager.kill()
            more_windows(2)
            alertmanager.start()
            assert follower.until(stuck) == [HOSTS[1]]
            follower.until(lambda: len(told(pager, "BeamCorrelStuck", "firing")) > 1)
            exporter.frozen.clear()
            follower.until(lambda: told(pager, "BeamCorrelStuck", "resolved"))
            assert not stuck()

            prometheus.kill()
            follower.until(lambda: follower.get("/healthz").status_code == 503)
            assert follower.metric("input_stalled")[0].value == 1
            assert follower.metric("input_failures_total")[0].value > 0
            prometheus.start()
            follower.until(lambda: follower.get("/healthz").status_code == 200)
            back = pd.Timestamp.now("UTC")
            follower.until(lambda: table_of(follower.output, "windows").window_end.max() > back)
            page = follower.get("/")
            assert page.ok and page.text.lower().startswith("<!doctype html>")
            follower.stop()

        until = table_of(follower.output, "windows").as_of.max() + pd.Timedelta("1.9s")
        period = "--from", start, "--until", until.isoformat()
        command("cluster", prometheus.url, *WINDOWS, *period, "--output", tmp_path / "batch")
    assert_same_history(follower.output, tmp_path / "batch")
    assert not len(table_of(follower.output, "rejected"))
    assert_no_secret("hunter2", follower.output, follower.log, metrics, page.text)
    assert re.search(
        rf"^\d{{4}}-\d\d-\d\dT[\d:]{{8}}Z beam-correl: Cannot reach {prometheus.url}", follower.log, re.M
    )


def test_promtool_accepts_the_rules_and_each_fires_when_it_should(tmp_path):
    """Each alert has series that raise it, and series that do not."""
    cases = {
        "BeamCorrelDown": ('up{job="beam-correl",instance="%s"}', "0x40", "1x40"),
        "BeamCorrelInputStalled": ('beam_correl_input_stalled{instance="%s"}', "1x40", "0x38 1"),
        "BeamCorrelInputLost": (
            'beam_correl_rejected_total{reason="lost",instance="%s"}',
            "0x20 1x20",
            "0x40",
        ),
        "BeamCorrelRejectingRecords": (
            'beam_correl_rejected_total{reason="late",instance="%s"}',
            "0+20x40",
            "0+5x40",
        ),
        "BeamCorrelEventsWaiting": ('beam_correl_events_waiting{instance="%s"}', "3x40", "0x35 3x5"),
        "BeamCorrelStreamBroken": (
            'beam_correl_stream_state{state="stuck",instance="%s"}',
            "1x40",
            "1x5 stale",
        ),
    }
    series = [
        {"series": f'beam_correl_input_values_total{{instance="{at}"}}', "values": "0+1000x40"}
        for at in ("bad", "good")
    ]
    for name, bad, good in cases.values():
        series += [{"series": name % "bad", "values": bad}, {"series": name % "good", "values": good}]
    firing = 'count by (alertname, instance) (ALERTS{alertstate="firing"})'
    expected = [{"labels": f'{{alertname="{name}",instance="bad"}}', "value": 1} for name in cases]
    check = {"expr": firing, "eval_time": "39m", "exp_samples": expected}
    tests = {
        "rule_files": [str(RULES)],
        "tests": [{"interval": "1m", "input_series": series, "promql_expr_test": [check]}],
    }
    (tmp_path / "tests.yml").write_text(json.dumps(tests))
    assert re.findall(r"alert: (\w+)", RULES.read_text()) == list(cases)
    for words in ("check", "rules", RULES), ("test", "rules", tmp_path / "tests.yml"):
        done = subprocess.run([program("promtool"), *words], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr


def test_the_guides_configuration_is_accepted_and_routes_as_it_says(tmp_path):
    guide = (RULES.parents[2] / "docs" / "guides" / "servers.md").read_text("utf-8")
    routes, scraping = re.findall(r"```yaml\n(.*?)```", guide, re.DOTALL)
    receivers = "  receiver: usual\nreceivers: [{name: usual}, {name: nobody}, {name: team}]"
    for name, text in ("routes", routes + receivers), ("prometheus", scraping), ("alerts", RULES.read_text()):
        (tmp_path / f"{name}.yml").write_text(text)

    def run(name, *words):
        return subprocess.run(
            [program(name), *words], cwd=tmp_path, check=True, capture_output=True, text=True
        )

    assert "6 rules found" in run("promtool", "check", "config", "prometheus.yml").stdout
    for name, severity, receiver in ("Silent", "warning", "team"), ("Moved", "info", "nobody"):
        labels = f"alertname=BeamCorrel{name}", f"severity={severity}"
        assert (
            run("amtool", "config", "routes", "test", "--config.file=routes.yml", *labels).stdout.strip()
            == receiver
        )
