"""Simpler versions of a constraint, the boldest first."""
