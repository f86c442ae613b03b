"""Everything that imports Beam.

cluster           the graph: segments → a CCR for each (combine) → a model that takes them in order (fold)
rows, live        a user's bounded elements, and unbounded ones, as segments
tables, topics    results as PCollections, Parquet and Kafka messages
legs              the same graph on a laptop, as successive runs
engines           submitting it to Flink or Dataflow
coders, state     how values cross between stages, and are kept
internals         all that relies on more than Beam's documented interface
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def logging_left_alone() -> Iterator[None]:
    """Unless the root logger has a handler, Beam configures it, and warns there of unused cloud clients."""
    root, quiet = logging.getLogger(), logging.NullHandler()
    root.addHandler(quiet)
    try:
        yield
    finally:
        root.removeHandler(quiet)


with logging_left_alone():
    import apache_beam  # noqa: F401
