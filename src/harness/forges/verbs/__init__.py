"""The `harness forge` verbs, which run as a harness's steps. Each has a module."""
