import pytest

from .helpers import Auditor, launch


@pytest.fixture
def auditor(cli, db, clock, tmp_path):
    """Tenant acme, with ten events a minute apart, and a key."""
    clock.set("2030-01-07T12:00")
    db.execute("SELECT perimeter.create_tenant('acme')")
    for _ in range(9):
        clock.advance(60)
        launch(db)
    clock.advance(60)
    return Auditor(cli, tmp_path)


@pytest.fixture
def owner(db, auditor):
    """The owner's connection, with the chain's guards switched off."""
    db.execute("ALTER TABLE perimeter_private.audit DISABLE TRIGGER USER")
    return db
