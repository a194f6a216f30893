"""Reading, laying out and searching a log of any size."""
