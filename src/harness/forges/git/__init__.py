"""Git, for checking a repository out and pushing to it."""
