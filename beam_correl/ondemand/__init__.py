"""CORREL-COD: at most m summaries, short for recent ticks and long for old, that answer any horizon."""
