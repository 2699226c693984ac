"""Running a network on a scan."""
