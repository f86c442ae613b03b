"""Live input, without Beam.

source                what a source provides
lines, files, kafka   sources, which deliver messages and remember how far they have read
messages              messages to batches, and the malformed ones apart
intake                a sequencer per group, over a source's lanes
loop                  feeds a job from the intake, and records its results
progress              the follower's part of a checkpoint
events                results as messages
"""
