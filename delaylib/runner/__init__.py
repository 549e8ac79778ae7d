"""A tool on top of the helper: executing, rebuilding and sweeping notebooks."""
