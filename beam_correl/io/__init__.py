"""Readers, result tables and checkpoints: Arrow and pyarrow.fs, no Beam."""
