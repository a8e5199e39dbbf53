"""Install the schema."""

from collections.abc import Callable

revision = "0001"
down_revision = None


def upgrade(run: Callable[[str], None]) -> None:
    run("0001/up.sql")


def downgrade(run: Callable[[str], None]) -> None:
    run("0001/down.sql")
