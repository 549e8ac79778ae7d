"""Executing notebooks with papermill, for `reproduce`, `sweep` and reports."""
