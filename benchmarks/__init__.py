"""How many real bugs the harness finds, and how fast. `docs/benchmarks.md` has the figures."""
