"""From a firing to a process, a log and a record. Internal."""
