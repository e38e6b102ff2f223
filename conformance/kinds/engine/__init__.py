"""An engine's own loop, in a worker or behind a live server. A case is a scenario of requests.

An engine's grammar wrappers are matchers, and are tested as a library's are.
"""
