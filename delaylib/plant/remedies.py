"""The library's remedies, in the words of `delaylib fit` and `delaylib predict`.

The patterns follow the wording of messages elsewhere. A test fails for any that matches none.
"""

import re

NAME = r"(?<![\w/\\.-])"  # not within a path or a longer name
VALUED = "order|denominator|iterations|delays|noise|decimal|timezone|encoding"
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
ERRORS = {
    rf"{NAME}(held|dayfirst)=True": r"--\1",
    rf"{NAME}(held|dayfirst)=False": r"--no-\1",
    rf"{NAME}(decimal|timezone|encoding)=(?=')": r"--\1 ",
    rf"{NAME}timezone=": "--timezone",
    rf"^({VALUED}) is ": r"--\1 is ",
    r"^numerator is ": "--order is ",
    r"^time is None": "--time is left out",
    r"(?<![\w/\\.'])(max|dead)_(delay|time)\b(?![=/\\']|\.\w)": r"--\1-\2",
    r"^a dead time or a denominator needs an order": "--dead-time or --denominator needs --order",
    r"lower the order\b": "lower --order",
    r"lower the orders": "lower --order or --denominator",
    r"give the model with its dead time": "give --order and --dead-time",
    r"give both the model": "give both --order",
    r"give y and times, or an output column": "name a column of them with --output",
    r", or pass at_rest=True if .*": "",
    r"so pass function= again": "so it can be used only from Python",
    r"written by `save`": "written by `delaylib fit --save`",
}


def as_options(text: str, words: dict[str, str] = ADVICE) -> str:
    for python, option in words.items():
        text = re.sub(python, option, text)
    return text
