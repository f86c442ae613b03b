"""What changed from one window to the next, how sure that is, and when it began."""
