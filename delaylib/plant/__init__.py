"""A tool on top of the helper: from a user's files to a fitted model and a soft sensor."""
