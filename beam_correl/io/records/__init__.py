"""Files of records: `read` parses them, `spill` keeps them for a second pass, and `labels` is the result."""
