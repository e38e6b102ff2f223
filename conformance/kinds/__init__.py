"""The kinds of case. Each folder plugs into the campaign, and `registry.py` lists them."""
