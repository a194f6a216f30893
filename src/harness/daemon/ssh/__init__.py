"""The cockpit over SSH. A login gets a cockpit on a PTY, and a connection with its key's role."""
