"""Last: words and figures."""
