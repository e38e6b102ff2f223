"""Generators: Hypothesis draws a constraint and a seed, and the seed expands into operations."""
