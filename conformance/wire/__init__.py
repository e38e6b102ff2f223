"""What servers send: Chat, Completions, Responses and llama.cpp replies, whole or in chunks."""

from .reply import NotAReplyError, Received, Said, Tool, event_data

__all__ = ["NotAReplyError", "Received", "Said", "Tool", "event_data"]
