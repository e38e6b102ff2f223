"""What every layer shares: the contract, constraints, vocabularies, results and the verdict."""
