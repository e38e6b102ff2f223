"""The worker's side. It runs under the backend's interpreter, with only the standard library."""
