"""CORREL-COD: at most m summaries, short for recent ticks and long for old, that answer any horizon.

layout   where segments begin, as a function of the number of ticks
cutter   raw batches in, pieces that lie within those segments out
model    the segments' CCRs, merged as they age
cover    which of them answer a question
memory   all of that on an array, without Beam or files
"""
