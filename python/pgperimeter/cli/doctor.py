"""`doctor`: is this installation sound?"""

import dataclasses

import click

from pgperimeter.cli import options
from pgperimeter.cli.output import print_json, printable
from pgperimeter.doctor import examine

_COLOURS = {"fault": "red", "warning": "yellow"}


@click.command()
@options.database_url
@options.redis_url
@options.json_flag
def doctor(database_url: str, redis_url: str | None, as_json: bool) -> None:
    """Check an installation, and say how to fix what is wrong.

    It changes nothing. It exits with 1 if it finds a fault, but not for a warning.
    """
    checks = examine(database_url, redis_url)
    findings = [(check, finding) for check, found in checks.items() for finding in found]
    faults = sum(finding.severity == "fault" for _, finding in findings)
    if as_json:
        rows = [{"check": check, **dataclasses.asdict(finding)} for check, finding in findings]
        print_json({"ok": not faults, "checked": list(checks), "findings": rows})
    else:
        for check, found in checks.items():
            if not found:
                click.echo(f"{click.style('ok     ', 'green')} {check}")
            for finding in found:
                label = click.style(f"{finding.severity:7}", _COLOURS[finding.severity])
                click.echo(f"{label} {check}: {printable(finding.problem)}\n        {printable(finding.fix)}")
        click.echo(f"\nFaults: {faults}. Warnings: {len(findings) - faults}.")
    if faults:
        raise SystemExit(1)
