import subprocess
from decimal import Decimal


def test_it_books_one_launch_and_records_the_next_ones_refusal(pytestconfig, postgres, service_url, books):
    books.budget("0.06")
    command = [postgres.bindir / "psql", "-X", service_url, "-f", "examples/own_transaction.sql"]
    first, second = (subprocess.check_output(command, cwd=pytestconfig.rootpath, text=True) for _ in range(2))
    assert "Twelve months" in first
    assert "Refused: " in second
    assert books.ledger() == [Decimal("0.0125")]
    assert {run.reason for run in books.runs()} == {None, "over_budget"}
