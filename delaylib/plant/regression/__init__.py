"""Least squares with the jitter ignored, which proposes a block for each input."""
