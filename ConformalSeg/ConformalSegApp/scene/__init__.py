"""Nodes, views and storage in Slicer's scene."""
