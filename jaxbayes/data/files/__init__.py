"""The formats of files: from a path to a frame of its cells."""
