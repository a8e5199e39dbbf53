import re
import subprocess
import sys

import pgperimeter


def test_its_snippets_print_what_it_says(pytestconfig, environment, redis_url, database_url, books):
    page = (pytestconfig.rootpath / "docs/python.md").read_text()
    program = "\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL))
    env = {**environment, "PGPERIMETER_DATABASE_URL": database_url, "PGPERIMETER_REDIS_URL": redis_url}
    printed = subprocess.check_output([sys.executable, "-c", program], env=env, text=True)
    assert printed.splitlines() == re.findall(r"print\(.*\)  # (.*)", program)
    assert {status for status, _ in books.endings()} == {"succeeded", "failed"}


def test_it_names_every_exception(pytestconfig):
    page = (pytestconfig.rootpath / "docs/python.md").read_text()
    names = [name for name in pgperimeter.__all__ if hasattr(pgperimeter.errors, name)]
    assert [name for name in names if f"`{name}`" not in page] == []
