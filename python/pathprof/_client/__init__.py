"""The client: the HTTP API as a notebook uses it."""
