"""A conformance suite for grammar-constrained decoding.

The public interface is the `conformance` command, its files and the adapter functions. Every
module in this package is internal.
"""
