"""Everything that talks to a forge. Steps and recipes use it; the daemon never does."""
