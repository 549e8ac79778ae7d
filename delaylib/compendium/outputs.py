"""The names under which `report` tags a notebook's outputs."""

TAG = "delaylib"
TABLE_ONLY = "DELAYLIB_TABLE_ONLY"  # the environment variable that turns drawing off
WITH_PDF = "DELAYLIB_WITH_PDF"  # and the one that adds a PDF to each figure
NUMBERS = "DELAYLIB_NUMBERS"  # and the one that names a run's journal of `report.numbers`
VERDICTS = ("does not hold", "holds once corrected", "depends", "open", "holds")
EVIDENCE = ("reproduced", "searched", "proved")  # searched: for a counterexample
