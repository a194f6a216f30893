"""A trial's report, made by a client from the records and files of its runs."""
