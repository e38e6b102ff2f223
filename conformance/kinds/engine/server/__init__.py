"""A running server, tested from outside with the engines' scenarios and judges.

Its model cannot be scripted, so a script becomes `logit_bias`. A reply is judged by its text, and
by the tokens that must have been masked because their bias would have won.
"""
