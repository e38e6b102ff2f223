"""What a reader gets: the terminal view, `matrix.md`, and each finding's story and script."""
