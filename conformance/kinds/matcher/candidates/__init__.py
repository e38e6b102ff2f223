"""Simpler versions of a case and its parts, boldest first. Any may turn out to be invalid."""
