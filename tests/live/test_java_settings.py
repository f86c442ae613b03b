"""Settings that work for a follower work for Kafka's Java client too."""

import shutil
import subprocess

import pytest

from beam_correl.core import InputError
from beam_correl.dataflow import topics
from beam_correl.live.kafka import Topic

needs_openssl = pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make keys")


def openssl(*words, given=None):
    return subprocess.run(["openssl", *words], input=given, capture_output=True, text=True, check=True).stdout


def translated(key, value):
    return topics.java_settings(Topic("host:1", "t"), {key: value})


@needs_openssl
@pytest.mark.parametrize("kind", [("RSA",), ("EC", "-pkeyopt", "ec_paramgen_curve:P-384")])
def test_a_key_in_an_older_form_becomes_pkcs8(kind):
    old = openssl("pkey", "-traditional", given=openssl("genpkey", "-algorithm", *kind))
    assert f"BEGIN {kind[0]} PRIVATE KEY" in old
    new = translated("ssl.key.pem", old)["ssl.keystore.key"]
    assert new.startswith("-----BEGIN PRIVATE KEY-----")
    assert openssl("pkey", "-traditional", given=new) == old


@needs_openssl
def test_an_encrypted_key_in_an_older_form_is_refused_with_the_remedy():
    key = openssl("genpkey", "-algorithm", "RSA")
    with pytest.raises(InputError, match="openssl pkcs8"):
        translated(
            "ssl.key.pem", openssl("pkey", "-traditional", "-aes128", "-passout", "pass:word", given=key)
        )


@pytest.mark.parametrize(
    ("ours", "java"), [("end", "latest"), ("smallest", "earliest"), ("latest", "latest")]
)
def test_where_a_new_job_starts(ours, java):
    assert translated("auto.offset.reset", ours)["auto.offset.reset"] == java


@pytest.mark.parametrize(
    ("runner", "service"), [("FlinkRunner", ["--experiments=use_deprecated_read"]), ("DataflowRunner", None)]
)
def test_flink_gets_the_read_whose_bundles_end(runner, service, monkeypatch):
    monkeypatch.setattr(topics, "default_io_expansion_service", lambda arguments: arguments)
    assert topics._service_for(runner) == service
