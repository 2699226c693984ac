"""ConformalSeg inside Slicer: nodes, views, the panel and the worker."""
