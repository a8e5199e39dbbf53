"""Installs the schema: directly, as printed SQL, or from a host's own Alembic revision."""

from pgperimeter.schema._migrate import downgrade, migrate, migration_sql, upgrade
from pgperimeter.schema._revisions import DowngradeRefused, MigrationError
from pgperimeter.schema._scratch import scratch_database

__all__ = [
    "DowngradeRefused",
    "MigrationError",
    "downgrade",
    "migrate",
    "migration_sql",
    "scratch_database",
    "upgrade",
]
