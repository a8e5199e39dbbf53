"""`selftest`: the pgTAP suite, on the user's own server."""

import dataclasses
import shutil
from collections.abc import Iterable
from pathlib import Path

import click

from pgperimeter.cli import options
from pgperimeter.cli.output import print_json, printable
from pgperimeter.local import LocalPostgres
from pgperimeter.selftest import Outcome, run_suite


@click.command()
@options.database_url
@options.json_flag
def selftest(database_url: str, as_json: bool) -> None:
    """Run the SQL test suite on your own server.

    It runs in a scratch database, which is dropped afterwards, so it never touches live data.
    The login needs CREATEDB and CREATEROLE.
    """
    psql = Path(shutil.which("psql") or LocalPostgres().bindir / "psql")
    if not report(run_suite(database_url, psql), as_json=as_json):
        raise SystemExit(1)


def report(outcomes: Iterable[Outcome], *, as_json: bool = False) -> bool:
    """Print each file's outcome as it comes, then the totals. Returns whether all passed."""
    seen = []
    for outcome in outcomes:
        seen.append(outcome)
        if not as_json:
            click.echo(f"{'FAIL' if outcome.problems else 'ok  '} {outcome.file} ({outcome.passed})")
            for line in outcome.problems:
                click.echo(f"     {printable(line)}")
    passed = sum(outcome.passed for outcome in seen)
    failures = [dataclasses.asdict(outcome) for outcome in seen if outcome.problems]
    if as_json:
        print_json({"ok": not failures, "files": len(seen), "passed": passed, "failures": failures})
    else:
        click.echo(f"pgTAP: {passed} assertions passed; {len(failures)} of {len(seen)} files failed.")
    return not failures
