"""What a reader sees of a fit: its exhibits, their plots, and the HTML page."""
