"""Reports, each one HTML page that needs no other file."""
