"""`maintain`, `prune` and `reconcile`."""

from datetime import datetime

import click

from pgperimeter.cli._admin import (
    NO_TENANTS,
    common_options,
    confirm,
    connect,
    done,
    limits_of,
    print_rows,
    yes_flag,
)
from pgperimeter.cli._values import MOMENT
from pgperimeter.cli.output import printable
from pgperimeter.errors import UnknownTenant


@click.command()
@common_options
def maintain(database_url: str, as_json: bool) -> None:
    """Expire overdue runs and drop idle buckets, without waiting for the tenant's next call."""
    with connect(database_url) as db:
        totals = {"expired_runs": 0, "dropped_buckets": 0}
        while any((step := db.rows("SELECT * FROM perimeter.maintain()")[0]).values()):
            totals = {key: total + step[key] for key, total in totals.items()}
    done(
        as_json,
        "Expired runs: {expired_runs:,}. Idle buckets dropped: {dropped_buckets:,}.".format(**totals),
        totals,
    )


@click.command()
@click.argument("tenant")
@click.option(
    "--before", type=MOMENT, required=True, help="ISO 8601 (UTC by default), or an age such as 90d."
)
@yes_flag
@common_options
def prune(tenant: str, before: datetime, yes: bool, database_url: str, as_json: bool) -> None:
    """Remove old runs, ledger entries and events. Balances stay right, and the rest still verifies.

    It works in short steps, so it is safe to interrupt and to run again.
    """
    runs = events = 0
    with connect(database_url, tenant) as db:
        limits_of(db, tenant)
        confirm(yes, f"Remove for good the history of {tenant} before {before:%Y-%m-%d %H:%M:%S%z}?")
        while True:
            [step] = db.rows("SELECT * FROM perimeter.prune(%s, %s)", tenant, before)
            runs, events = runs + step["runs"], events + step["events"]
            if step["done"]:
                break
    if step["waits_for"]:
        warning = f"Older events are kept until the webhook {step['waits_for']} has had them."
        click.echo(printable(f"{warning} See `pgperimeter alerts list`."), err=True)
    result = {
        "tenant_id": tenant,
        "before": before,
        "runs": runs,
        "events": events,
        "waits_for": step["waits_for"],
    }
    done(as_json, f"Runs removed: {runs:,}. Events removed: {events:,}.", result)


@click.command()
@click.argument("tenant", required=False)
@common_options
def reconcile(tenant: str | None, database_url: str, as_json: bool) -> None:
    """Check that holds, budgets, runs, ledger and chain agree. Exits with 1 if they do not.

    Without TENANT, it checks every tenant.
    """
    with connect(database_url, tenant) as db:
        tenants = db.tenants() if tenant is None else [tenant]
        if not tenants:  # Checking nothing must not pass for agreement.
            raise UnknownTenant(NO_TENANTS)
        query = "SELECT %s AS tenant_id, * FROM perimeter.reconcile(%s)"
        rows = [row for name in tenants for row in db.rows(query, name, name)]
    print_rows(as_json, rows, empty="Holds, budgets, runs, ledger and chain agree.")
    if rows:
        raise SystemExit(1)
