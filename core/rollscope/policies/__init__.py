"""The `Policy` protocol and its implementations."""
