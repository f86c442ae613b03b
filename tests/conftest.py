import signal
import threading
from types import SimpleNamespace

import pytest

from beam_correl.cli.main import main


@pytest.fixture
def command(capsys):
    """Runs `beam-correl` in this process, checks its exit status, and returns what it printed."""

    def run(*words, status=0):
        capsys.readouterr()
        try:
            code = main([str(word) for word in words])
        except SystemExit as stop:
            code = stop.code
        printed = capsys.readouterr()
        assert code == status, printed.err
        return printed.err if status else printed.out

    return run


@pytest.fixture
def bucket(monkeypatch):
    """An empty bucket of a mock S3 server on loopback."""
    server = pytest.importorskip("moto.server").ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    import boto3

    for name, value in {
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": "testing",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_PROXY": "127.0.0.1",
        "no_proxy": "127.0.0.1",
    }.items():
        monkeypatch.setenv(name, value)
    server.start()
    address, name = "{}:{}".format(*server.get_host_and_port()), f"bucket-{server.get_host_and_port()[1]}"
    client = boto3.client("s3", endpoint_url=f"http://{address}")
    client.create_bucket(Bucket=name)
    yield SimpleNamespace(
        put=lambda key, content: client.put_object(Bucket=name, Key=key, Body=content),
        uri=lambda key: f"s3://{name}/{key}?scheme=http&region=us-east-1&endpoint_override={address}",
    )
    server.stop()


@pytest.fixture
def dense_segments(monkeypatch):
    """Let a small index sum its segments, as a large one does."""
    monkeypatch.setattr("beam_correl.ondemand.model.ALWAYS_ROWS", 0)


@pytest.fixture(autouse=True, scope="session")
def signals_as_in_a_terminal():
    """Under nohup or in the background they are ignored, and the programs that tests start would inherit that."""
    for name, handler in ("SIGINT", signal.default_int_handler), ("SIGHUP", signal.SIG_DFL):
        is_ignored = hasattr(signal, name) and signal.getsignal(getattr(signal, name)) is signal.SIG_IGN
        if is_ignored and threading.current_thread() is threading.main_thread():
            signal.signal(getattr(signal, name), handler)
