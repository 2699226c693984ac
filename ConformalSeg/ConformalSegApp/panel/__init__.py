"""The panel, with a file for each of its sections."""
