"""The notebooks' side: set-ups, reporting and running."""
