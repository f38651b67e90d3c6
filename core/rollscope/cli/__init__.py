"""The `rollscope` command."""
