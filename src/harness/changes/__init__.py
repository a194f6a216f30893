"""What a run changed in its workspace, as a patch. A line that starts with "# " is a note."""
