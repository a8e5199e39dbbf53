"""`budget` and `adjust`."""

from datetime import UTC
from decimal import Decimal
from typing import Any
from uuid import UUID

import click

from pgperimeter.cli._admin import Session, common_options, connect, done, limits_of
from pgperimeter.cli._values import AMOUNT
from pgperimeter.cli.output import print_json, print_table


def coverage(row: dict[str, Any]) -> str:
    """What a row of the view `budgets` covers, in a few words."""
    subject = {None: f"each {row['scope']}", "": "no agent"}.get(
        row["subject"], f"{row['scope']} {row['subject']}"
    )
    notes = [row["period"], row["scope"] != "tenant" and subject, row["shadow"] and "shadow"]
    return ", ".join(filter(None, notes))


def _print_budgets(db: Session, as_json: bool, tenant: str, name: str | None = None) -> None:
    rows = db.rows(
        "SELECT * FROM perimeter.budgets WHERE tenant_id = %s AND name = coalesce(%s, name) "
        "ORDER BY name, subject",
        tenant,
        name,
    )
    if as_json:
        print_json(rows)
        return
    shown = (
        {
            "name": row["name"],
            "covers": coverage(row),
            **{key: row[key] for key in ("amount", "spent", "held", "remaining")},
            "resets (UTC)": row["resets_at"] and f"{row['resets_at'].astimezone(UTC):%b %d %H:%M}",
        }
        for row in rows
    )
    print_table(shown, empty="No budgets.")


@click.group()
def budget() -> None:
    """Set, list and drop budgets."""


@budget.command("set")
@click.argument("tenant")
@click.argument("name")
@click.argument("amount", type=AMOUNT)
@click.option("--period", help="hour, day, week, month or total.  [default: day]")
@click.option("--scope", help="tenant, user or agent.  [default: tenant]")
@click.option("--subject", help="One user or agent. Without it, each has the amount separately.")
@click.option("--time-zone", help="Whose calendar the periods follow.  [default: UTC]")
@click.option(
    "--alert-at",
    type=AMOUNT,
    multiple=True,
    metavar="FRACTION",
    help="Seal budget.threshold at this share of the amount. Repeatable.  [default: 0.8]",
)
@click.option("--shadow", is_flag=True, help="Report what it would refuse, and refuse nothing.")
@common_options
def set_(
    tenant: str,
    name: str,
    amount: Decimal,
    alert_at: tuple[Decimal, ...],
    database_url: str,
    as_json: bool,
    **settings: Any,
) -> None:
    """Create a budget, or replace the one of that name. It counts what its period has already spent."""
    settings["alert_at"] = list(alert_at) or None
    given = {key: value for key, value in settings.items() if value is not None}
    named = "".join(f", {key} => %s" for key in given)  # What is left out keeps SQL's default.
    with connect(database_url, tenant) as db:
        db.rows(f"SELECT perimeter.set_budget(%s, %s, %s{named})", tenant, name, amount, *given.values())
        _print_budgets(db, as_json, tenant, name)


@budget.command("list")
@click.argument("tenant")
@common_options
def list_(tenant: str, database_url: str, as_json: bool) -> None:
    """List a tenant's budgets, with their balances in the current period."""
    with connect(database_url, tenant) as db:
        limits_of(db, tenant)
        _print_budgets(db, as_json, tenant)


@budget.command()
@click.argument("tenant")
@click.argument("name")
@common_options
def drop(tenant: str, name: str, database_url: str, as_json: bool) -> None:
    """Remove a budget. The ledger keeps its spend."""
    with connect(database_url, tenant) as db:
        db.rows("SELECT perimeter.drop_budget(%s, %s)", tenant, name)
    done(as_json, f"Dropped budget {name}.", {"tenant_id": tenant, "name": name, "dropped": True})


@click.command()
@click.argument("tenant")
@click.argument("run_id", type=click.UUID)
@click.argument("cost", type=AMOUNT)
@click.option("--reason", required=True, help="Why, such as an invoice's number. It is sealed.")
@common_options
def adjust(tenant: str, run_id: UUID, cost: Decimal, reason: str, database_url: str, as_json: bool) -> None:
    """Set what an ended run really cost, and book the difference."""
    with connect(database_url, tenant) as db:
        booked = db.value("SELECT trim_scale(perimeter.adjust(%s, %s, %s, %s))", tenant, run_id, cost, reason)
    result = {"tenant_id": tenant, "run_id": run_id, "booked": booked}
    done(as_json, f"Booked {booked:+f} for run {run_id}.", result)
