"""The notebooks' side: the papers' set-ups, reporting and paths."""
