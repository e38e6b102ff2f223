"""Chats: an engine's tool and reasoning parsers, against the grammars that it builds for them."""
