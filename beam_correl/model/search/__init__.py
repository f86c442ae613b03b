"""Cluster unit vectors whose dot products are the streams' correlations."""
