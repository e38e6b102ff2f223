"""`conformance run`: what is asked, what it runs on, and the suites under pytest."""
