"""A running server, tested from outside with the engines' scenarios and judges.

Its model cannot be scripted, so a script becomes `logit_bias`, and a reply is judged for what it
says and for what it was certainly denied.
"""
