"""What has no subject: safe writes, progress, overlap and the order of axes."""
