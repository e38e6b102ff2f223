"""SGLang, from 1.0.1, with no weights and no GPU."""
