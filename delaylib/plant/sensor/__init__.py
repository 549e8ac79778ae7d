"""A fitted model at work: saved, loaded, run on new data and corrected by new outputs."""
