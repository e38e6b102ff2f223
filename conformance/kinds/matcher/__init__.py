"""A library's matchers, or an engine's wrappers of them. A case is a list of operations."""
