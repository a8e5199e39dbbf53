import subprocess

import pytest


@pytest.fixture
def dump(postgres):
    """The lines of pg_dump's schema of a database, with grants, policies and comments."""

    def run(url, *options):
        command = [postgres.bindir / "pg_dump", "--schema-only", *options, url]
        lines = subprocess.check_output(command, text=True).splitlines()
        return [line for line in lines if not line.startswith(("\\restrict", "\\unrestrict"))]

    return run


@pytest.fixture
def psql(postgres):
    """Runs a script as psql does, and fails on its first error."""

    def run(url, script):
        command = [postgres.bindir / "psql", "-Xq", "--set=ON_ERROR_STOP=1", url]
        subprocess.run(command, input=script, text=True, check=True, stdout=subprocess.DEVNULL)

    return run
