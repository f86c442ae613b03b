"""The compressed correlation representation (CCR) of a stretch of ticks, in its two forms."""
