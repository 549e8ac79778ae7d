"""Refusals, findings, intervals and advice. They read the search's outcome, and change nothing."""
