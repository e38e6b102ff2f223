"""One thin module for each library. An adapter translates and never repairs.

Each imports only its backend and the standard library: workers load it by path, and a finding's
script is cut from its source. `docs/adapters.md` lists the functions.
"""
