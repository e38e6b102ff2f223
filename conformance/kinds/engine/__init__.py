"""An engine's own loop, from drawing a scenario to laying the blame.

An engine's grammar wrappers are matchers, and are tested as a library's are.
"""
