"""The project's tasks. Run them with `./dev TASK`."""

from invoke.context import Context
from invoke.tasks import task

from tooling import ROOT
from tooling.revision import Migrations


@task
def revision(c: Context) -> None:
    """Freeze sql/ into the newest migration."""
    Migrations(ROOT).regenerate()
