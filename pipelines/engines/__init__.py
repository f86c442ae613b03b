"""A real Kafka broker and a real Flink cluster on this machine, without Docker.

From the shell: `python -m pipelines.engines --help`. From Python: `kafka.Kafka` and `flink.Flink`.
Both need a JDK (17 or newer) and Maven, and listen on the loopback address only.
"""
