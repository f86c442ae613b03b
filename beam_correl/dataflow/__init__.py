"""Everything that imports Beam."""
