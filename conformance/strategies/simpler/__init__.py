"""Simpler versions of a constraint, the boldest first. Any may turn out to be invalid."""
