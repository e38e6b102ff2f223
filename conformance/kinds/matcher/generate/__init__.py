"""Writing a matcher's operations: traces of calls, and outputs to decode."""
