"""The `kernel` family, from drawing a call to telling its story.

A kernel has no grammar and no state, so it shares only findings, cells and the gate with matchers.
"""
