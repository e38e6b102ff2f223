"""What a constraint costs to compile and to follow, beside a control or an earlier build."""
