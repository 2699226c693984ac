"""Scans, labels, case lists and result files."""
