"""Third: what is refused, what is doubted, and how sure the rest is."""
