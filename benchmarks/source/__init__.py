"""The benchmarks that measure the search against xgrammar's own source and its own tests."""
