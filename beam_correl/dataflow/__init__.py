"""Everything that imports Beam.

read, sequence   sources, which give numbered segments
combine          fixed windows and the CombineFn: a CCR per segment
fold             the stateful DoFn, which runs a model over items in order
cluster, tables  CORREL-cluster from those parts, and its results
legs, job        the same graph on a laptop, as successive runs with checkpoints
tuning           what makes so short a run cheap
"""

import logging


def _import_beam_quietly() -> None:
    """Beam warns the root logger about cloud clients that are not installed, which also configures logging."""
    root, quiet = logging.getLogger(), logging.NullHandler()
    root.addHandler(quiet)
    try:
        import apache_beam  # noqa: F401
    finally:
        root.removeHandler(quiet)


_import_beam_quietly()
