"""The command line. A command imports its recipe only when it runs, which keeps start-up quick."""

import sys

import typer

from adlcert.cli.bounds import bounds
from adlcert.cli.certify import certify_or_check
from adlcert.cli.demo import demo
from adlcert.cli.deploy import export, predict
from adlcert.cli.given import extend, holdout
from adlcert.cli.paper import paper
from adlcert.cli.plan import plan
from adlcert.cli.train import train
from adlcert.cli.verify import verify
from adlcert.errors import ClaimRejected, InputError
from adlcert.report.terminal import printable

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)


@app.callback()
def _root() -> None:
    """Prove how often a trained neural network will be wrong on new data."""


app.command()(demo)
app.command()(train)
app.command("certify", help="Prove a bound on the true error, and write its certificate.")(certify_or_check)
app.command()(holdout)
app.command()(extend)
app.command()(verify)
app.command()(predict)
app.command()(export)
app.command("check", help="Show what `certify` would read and do, and every obstacle.")(certify_or_check)
app.command()(bounds)
app.command()(plan)
app.command()(paper)


def main() -> None:
    try:
        app(prog_name="adlcert")
    except InputError as error:
        print("Error:", "\n".join(map(printable, str(error).split("\n"))), file=sys.stderr)
        sys.exit(2)
    except ClaimRejected as rejection:
        print("Rejected:", printable(str(rejection)), file=sys.stderr)
        sys.exit(1)
