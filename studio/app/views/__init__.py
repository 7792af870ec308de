"""One module for each tab. Each has a `build`, which lays it out and wires its events."""
