"""The browser studio. It calls only the public API."""
