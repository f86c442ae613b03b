"""From raw values in time order to numbered segments of transformed ticks."""
