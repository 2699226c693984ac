"""The statistics. NumPy only."""
