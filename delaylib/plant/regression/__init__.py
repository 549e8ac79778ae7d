"""First: which inputs act, when and how, with the jitter ignored."""
