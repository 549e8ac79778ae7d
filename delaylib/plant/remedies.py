"""The library's remedies, in the words of `delaylib fit` and `delaylib predict`.

The patterns follow the wording of messages elsewhere.
"""

import re

NAME = r"(?<![\w/\\.-])"  # not within a path or a longer name
OFFERED = r"\b(try|with)(\s+)"  # a summary's lines may break anywhere
# What a summary may hold. It is full of the user's names, which must stay as they are.
ADVICE = {
    rf"{OFFERED}FIR\(order=(\d+),\s+dead_time=(\d+)\)": r"\1\2--order \3 --dead-time \4",
    rf"{OFFERED}OutputError\(numerator=(\d+),\s+denominator=(\d+),\s+dead_time=(\d+)\)": (
        r"\1\2--order \3 --denominator \4 --dead-time \5"
    ),
    # No option describes these, but the advice comes from a fit with no model given.
    rf"{OFFERED}(?:PerInput|FIR)\((?:[^()]|\([^()]*\))*\)": r"\1\2the model chosen without --order",
    rf"{NAME}max_delay=(?=\d)": "--max-delay ",
    r"`iterations`": "--iterations",
    r"give\s+the\s+set\s+points": r"\g<0> with --setpoint",
}


def as_options(text: str) -> str:
    for python, option in ADVICE.items():
        text = re.sub(python, option, text)
    return text
