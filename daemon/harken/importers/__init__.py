"""Import data from another assistant, whose files are never modified."""
