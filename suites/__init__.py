"""One file for each family of clauses. `conformance run` runs them with pytest.

A test writes one kind of trace. `search` draws constraints, writes traces for each, judges every
answer against the whole contract, and fails on a MUST violation outside the baseline.
"""
