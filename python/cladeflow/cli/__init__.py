"""The command line. A command is imported only when it runs, so that `--help` is instant."""

from importlib import import_module
from typing import Any

import click

from .._core import __version__
from ..errors import InputError
from .wording import with_flags

# Each name is a module of this package, whose `command` is a click command.
COMMANDS: dict[str, str] = {
    "compare": "Fit and rank models with and without an effect of the trait.",
    "test": "Test whether a trait affects diversification, against neutral traits.",
    "adequacy": "Check whether a fitted model could have given its data.",
    "bootstrap": "Get intervals for a saved fit by simulation.",
    "report": "Write the whole analysis of a tree and a table as one HTML page.",
    "check": "List the faults in a tree and a table, and the repairs that would be made.",
    "fit": "Fit a model to a tree and its traits.",
    "history": "Reconstruct states, rates and events on the tree of a saved fit or posterior.",
    "joint": "Fit several clades at once, sharing chosen parameters.",
    "merge": "Pool the chains or replicates that separate jobs saved.",
    "plot": "Draw a figure of a saved result.",
    "sample": "Draw from the posterior of a model.",
    "demo": "Simulate a large tree, fit it, and print the true rates beside the estimates.",
    "simulate": "Simulate trees and traits from a model file.",
    "shifts": "Find where speciation and extinction changed on a tree.",
}


class BadInput(click.ClickException):
    exit_code = 2


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(f".{cmd_name}", __name__).command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(sorted(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            command = self.get_command(ctx, ctx.invoked_subcommand or "") or self
            raise BadInput(with_flags(str(error), command)) from None
        except BrokenPipeError:
            raise
        except OSError as error:
            raise click.ClickException(str(error)) from None


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="cladeflow")
def main() -> None:
    """How fast lineages split and die out, and why, from a dated phylogeny and the traits of its tips."""
