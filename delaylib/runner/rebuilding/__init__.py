"""Rebuilding the figures, tables and claims from the notebooks."""
