"""What a constraint allows: the reference, and validators that share no code with it."""
