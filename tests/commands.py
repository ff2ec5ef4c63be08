"""Running the command line inside a test."""

from cladeflow.cli import main
from click.testing import CliRunner


def invoke(arguments):
    """From one line, or from a list of words and paths. A crash is raised, and not taken for a refusal."""
    words = arguments if isinstance(arguments, str) else list(map(str, arguments))
    return CliRunner().invoke(main, words, catch_exceptions=False)


def run(arguments, status=0):
    result = invoke(arguments)
    assert result.exit_code == status, result.output
    return result
