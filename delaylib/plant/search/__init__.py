"""Second: the delays and the laws, by the paper's loop."""
