"""vLLM, from 0.24.0, with no weights: in process, and as either of its servers.

vLLM must not be imported before `platform()` has run, so every import of it is in a function.
"""
