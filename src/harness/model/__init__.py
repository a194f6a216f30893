"""Records, firings, schedules and the queue's rules. No I/O, and time is passed in. Internal."""
