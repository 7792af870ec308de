"""One module for each command that reads files and writes results."""
