"""The command line. A command imports its recipe only when it runs, which keeps start-up quick."""

import sys
import traceback
from contextlib import redirect_stderr, redirect_stdout
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

import adlcert
from adlcert.cli.bounds import bounds
from adlcert.cli.certify import certify
from adlcert.cli.check import check
from adlcert.cli.demo import demo
from adlcert.cli.deploy import export, predict
from adlcert.cli.given import extend, holdout
from adlcert.cli.output import Stream, complain
from adlcert.cli.paper import paper
from adlcert.cli.plan import plan
from adlcert.cli.train import train
from adlcert.cli.verify import Rejected, verify
from adlcert.errors import ClaimRejected, InputError

PURPOSES = {
    "Make a certificate": ("train", "holdout", "certify", "extend"),
    "Use a certificate": ("verify", "predict", "export"),
    "Before you start": ("demo", "check"),
    "Explore the paper": ("bounds", "plan", "paper"),
}
ONLY_PRINTING = ("demo", "bounds", "plan", "paper")  # no verdict in the status, so lost output is a failure


class Commands(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for purpose, names in PURPOSES.items():
            with formatter.section(purpose):
                formatter.write_dl([(name.ljust(7), self.commands[name].get_short_help_str(120)) for name in names])

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except (SystemExit, EOFError, BrokenPipeError) as error:  # each would end in a verdict's status
            raise RuntimeError(f"the command was cut short by {error!r}").with_traceback(error.__traceback__) from None


app = typer.Typer(
    cls=Commands, add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
)


def _show_version(wanted: bool) -> None:
    if wanted:
        print("adlcert", adlcert.__version__)
        raise typer.Exit


@app.callback(epilog="Exit status: 0 success, 1 a rejected claim, 2 bad input, 3 any other failure.")
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Prove how often a model will be wrong on new data, in a certificate that anyone can re-check."""


for command in (train, holdout, certify, extend, verify, predict, export, demo, check, bounds, plan, paper):
    app.command()(command)


def main() -> None:
    with redirect_stdout(out := Stream(sys.stdout)), redirect_stderr(errors := Stream(sys.stderr)):
        status = _status()
        out.flush()
        if out.failure and not isinstance(out.failure, BrokenPipeError):  # a reader such as `head` may leave early
            complain("Warning", f"Standard output was lost: {out.failure}.")
            status = status or (3 if "".join(sys.argv[1:2]) in ONLY_PRINTING else 0)
        errors.flush()
    sys.exit(status)


def _status() -> int:
    try:
        app(prog_name="adlcert")
    except SystemExit as stop:
        return 3 if stop.code == 1 else int(stop.code or 0)
    except Rejected:
        return 1
    except ClaimRejected as rejection:
        complain("Rejected", " ".join(str(rejection).split()))
        return 1
    except InputError as error:
        complain("Error", error)
        return 2
    except MemoryError as error:
        complain("Failed", error, "Out of memory. ")
        return 3
    except Exception as error:
        if not isinstance(error, OSError):
            traceback.print_tb(error.__traceback__)
        complain("Failed", error, f"{type(error).__name__}: ")
        return 3
    return 0
