"""The search over structures: the blocks, the delay range and the two distributions."""
