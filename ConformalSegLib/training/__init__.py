"""Training a network from a prepared cache."""
