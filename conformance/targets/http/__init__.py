"""Live servers: the HTTP client, each API, and what a server turns out to support."""
