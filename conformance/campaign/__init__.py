"""The one loop: draw, check, retry, reduce, confirm, group and record, for every kind of case."""
