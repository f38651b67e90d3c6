"""What is in the user's folders and in the workspace."""
