"""Messages are written for Python. On the command line, their advice names the flag that does the same."""

import re

import click

PHRASES = {
    ", or a count: cf.Richness(367)": " with --sampling, or their count with --richness",
    "as cf.Richness(...)": "with --richness",
    "with traits.cut(edges, labels) or use QuaSSE": "in the table, or use --model quasse",
    "traits.recode": "--recode",
    "Choose one with .select(column)": "Choose one with --column",
    "a model with .fossils()": "a model with --fossils",
    "use .fossils(ancestors=True)": "write fossils = {ancestors = true} in a model file",
    "tree.ancestors_as_tips()": "--ancestor-nodes",
    "remove them with tree.keep_tips(tree.tip_names)": "remove their names",
    "tree.with_present(youngest_age=0)": "--youngest-age 0",
    "To evaluate the model again: cf.load(": "Give it with --function FILE.py:NAME, or in Python cf.load(",
    "tree.resolve_polytomies(seed=1)": "--resolve-polytomies 1",
    "cf.Root(oldest_age=...)": "--oldest-age",
    "with .bound()": "with --bound",
    '.fix({"drift": 0.01})': "--fix drift=0.01",
    "which .intervals() gives": "which --intervals profile gives",
    "see prior_sensitivity()": "see --sensitivity",
    "more in supported_shifts()": "more in branch_shifts.csv, which --out writes",
    "more in event_counts()": "more in events.csv, which --out writes",
    "cf.dependence_test says": "`cladeflow test` says",
    "use cf.rate_shifts": "use `cladeflow shifts`",
    "Add its null, model.null()": "Add its null with --versus",
    "Give null= too": "Give --versus too",
    "Give models= a list to compare": "Name its rivals with --versus",
    "with hidden=False": "with --no-hidden",
    "stem_age needs": "--stem-age needs",
    "trend_prior is for": "--trend-prior is for",
}

# Advice such as `with column=.`, `Add varying=True` or `needs condition="stem"`.
_KEYWORD = re.compile(
    r"""\b(with|in|to|or|Give|Add|Try|needs|use)\ ([a-z_]+)=
        (?:True | \[\.\.\.\] | (["'])([^"']*)\3 | ([\d.]*\d))?""",
    re.VERBOSE,
)


def with_flags(text: str, command: click.Command) -> str:
    """`text` with known phrases replaced, and each keyword for which `command` has a flag."""
    flags = {flag for parameter in command.params for flag in parameter.opts}

    def as_flag(match: re.Match[str]) -> str:
        flag = f"--{match[2].replace('_', '-')}"
        return " ".join(filter(None, [match[1], flag, match[4] or match[5]])) if flag in flags else match[0]

    for phrase, replacement in PHRASES.items():
        text = text.replace(phrase, replacement)
    return _KEYWORD.sub(as_flag, text)


def echo(result: object) -> None:
    """Prints a result of the running command."""
    click.echo(with_flags(str(result), click.get_current_context().command))
