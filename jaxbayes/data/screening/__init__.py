"""What would pass for data, and is refused: missing codes, and rows of summaries."""
