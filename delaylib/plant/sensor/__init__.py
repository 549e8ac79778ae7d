"""Fourth: the fitted plant, and all that can be done with it."""
