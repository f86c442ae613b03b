"""What a leg changes inside Beam, whose fixed costs are made for runs far longer than a leg.

No option sets any of this, so check each when the pinned version of Beam moves.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from threading import RLock, get_ident
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.worker import statesampler
from apache_beam.transforms import userstate

_one_thread_at_a_time = RLock()
_specs_by_class: dict[type, Any] = {}


class LegOptions(PipelineOptions):
    """Beam asks for a view of the options hundreds of times, and would build an argument parser for each."""

    view_as = lru_cache(maxsize=64)(PipelineOptions.view_as)


@contextmanager
def tuned_beam() -> Iterator[None]:
    """While a leg's graph is built or run."""
    with _one_thread_at_a_time:
        sampler, find_specs, thread = statesampler.StateSampler, userstate.get_dofn_specs, get_ident()

        def remembered_specs(dofn: beam.DoFn) -> Any:
            """Beam inspects all of a DoFn's methods ten times a run. In our graphs its class settles its state."""
            if get_ident() != thread:
                return find_specs(dofn)
            if type(dofn) not in _specs_by_class:
                _specs_by_class[type(dofn)] = find_specs(dofn)
            return _specs_by_class[type(dofn)]

        # A bundle ends only when the sampling thread wakes, which by default takes up to 200 ms.
        statesampler.StateSampler = partial(sampler, sampling_period_ms=2)
        userstate.get_dofn_specs = remembered_specs
        try:
            yield
        finally:
            statesampler.StateSampler, userstate.get_dofn_specs = sampler, find_specs
