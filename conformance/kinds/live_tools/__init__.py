"""Forced tool calls on a live server, whose model can be pushed only by `logit_bias`."""
