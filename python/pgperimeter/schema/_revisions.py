"""The line of revisions, and the steps between two of them."""

from pathlib import Path

from alembic.runtime.migration import MigrationStep, RevisionStep
from alembic.script import ScriptDirectory

from pgperimeter.errors import PerimeterError
from pgperimeter.schema._shipped import MIGRATIONS

BASE = "base"


class MigrationError(PerimeterError):
    """The schema cannot be moved to the revision asked for."""


class DowngradeRefused(MigrationError):
    """The move is a downgrade, which can drop data, and was not allowed."""


class Revisions:
    """The revisions in a migrations directory. `names` runs from `base` to the newest."""

    def __init__(self, directory: Path = MIGRATIONS) -> None:
        self.versions = directory / "versions"
        self._directory = ScriptDirectory(directory)
        self._scripts = list(self._directory.walk_revisions())[::-1]
        self.names = [BASE, *(script.revision for script in self._scripts)]

    def resolve(self, name: str) -> str:
        """A revision's own name, given that or `head`."""
        if name == "head":
            return self.names[-1]
        if name not in self.names:
            raise MigrationError(f"unknown revision {name!r}: choose from {', '.join(self.names)}, head")
        return name

    def check_installed(self, name: str) -> None:
        """Raise unless this package knows the revision that a database is at."""
        if name not in self.names:
            raise MigrationError(
                f"the database is at revision {name}, newer than this package's {self.names[-1]}: "
                "upgrade pgperimeter"
            )

    def descends(self, start: str, target: str) -> bool:
        """Whether going from `start` to `target` is a downgrade."""
        return self.names.index(target) < self.names.index(start)

    def steps(self, start: str, target: str) -> list[RevisionStep]:
        """Alembic's steps from `start` to `target`, up or down."""
        here, there = self.names.index(start), self.names.index(target)
        graph = self._directory.revision_map
        ups = [MigrationStep.upgrade_from_script(graph, script) for script in self._scripts[here:there]]
        downs = [MigrationStep.downgrade_from_script(graph, script) for script in self._scripts[there:here]]
        return ups + downs[::-1]
