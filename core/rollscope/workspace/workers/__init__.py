"""Warm worker processes, watched for hangs and leaks."""
