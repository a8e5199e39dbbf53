import json

import pytest


@pytest.fixture
def ask(cli):
    """Runs a command that must succeed, with --json, and returns what it printed."""

    def run(*args, url=None):
        result = cli(*args, "--json", env={"PGPERIMETER_DATABASE_URL": url} if url else None)
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout)

    return run


@pytest.fixture
def launch(db):
    """Creates tenant acme. `launch(hold, cost)` admits a run there, and finishes it if given a cost."""
    db.execute("SELECT perimeter.create_tenant('acme')")

    def run(hold, cost=None, user="u1", agent=None):
        [(admitted, run_id)] = db.execute(
            "SELECT admitted, run_id FROM perimeter.admit('acme', %s, %s, max_cost => %s)",
            [user, agent, hold],
        )
        if admitted and cost is not None:
            db.execute("SELECT perimeter.finish('acme', %s, 'succeeded', %s)", [run_id, cost])
        return run_id if admitted else None

    return run
