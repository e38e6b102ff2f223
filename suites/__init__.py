"""One file for each family of clauses. `conformance run` runs them with pytest.

A test writes one kind of trace. `search` draws constraints, expands traces for each, has every
answer judged against the whole contract, and fails on a MUST violation outside the baseline.
"""
