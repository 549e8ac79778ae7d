import importlib
import sys

SUITES = (
    "peers",
    "large",
    "scaling",
    "choosing",
    "interfaces",
    "accuracy",
    "trouble",
    "public",
    "made",
    "campaign",
    "halves",
    "messy",
    "sensor",
    "changing",
    "sweeps",
    "reading",
    "recursive",
    "compendium",
)

missed = 0
for name in sys.argv[1:] or SUITES:
    print(f"\n### {name}\n\n| Work | Measured | Target | Met |\n|---|---|---|---|")
    for row in importlib.import_module(f"benchmarks.{name}").run():
        met = "" if not row["target"] else "yes" if row["met"] else "**no**"
        print(f"| {row['work']} | {row['measured']} | {row['target']} | {met} |", flush=True)
        missed += met == "**no**"
sys.exit(f"{missed} target(s) missed" if missed else 0)
