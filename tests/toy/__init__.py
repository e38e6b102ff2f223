"""A toy kind of case: one word, which a choice of that word has to accept."""
