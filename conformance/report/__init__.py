"""Results for a reader: the terminal view, `matrix.md`, JUnit and the site."""
