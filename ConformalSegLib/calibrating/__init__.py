"""Labelled cases, their scores, a site's own set, and the coverage that they show."""
