"""Whether a scan and its segmentation are plausible. Each anatomy picks its checks from here."""
