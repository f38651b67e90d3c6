"""The catalog of the user's folders, the result store, jobs and workers."""
