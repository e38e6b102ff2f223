"""From one release to the next: the baseline, the verdict, `diff` and `bisect`."""
