"""Databases that last for one job."""

import contextlib
import secrets
from collections.abc import Iterator
from urllib.parse import quote, urlencode

import psycopg
from psycopg.conninfo import conninfo_to_dict

from pgperimeter.errors import NotPermitted
from pgperimeter.schema._migrate import migrate


@contextlib.contextmanager
def empty_database(server_url: str) -> Iterator[str]:
    """Create an empty database beside the one in `server_url`, yield its URL, and drop it."""
    name = f"pgperimeter_scratch_{secrets.token_hex(6)}"
    parameters = conninfo_to_dict(server_url)
    parameters.pop("dbname", None)
    with psycopg.connect(server_url, autocommit=True) as server:
        try:
            server.execute(f"CREATE DATABASE {name} TEMPLATE template0")
        except psycopg.errors.InsufficientPrivilege as error:
            raise NotPermitted("this works in a scratch database, so its login needs CREATEDB") from error
    try:
        yield f"postgresql:///{name}?{urlencode(parameters, quote_via=quote)}"
    finally:
        with psycopg.connect(server_url, autocommit=True) as server:
            try:
                server.execute(f"DROP DATABASE {name} WITH (FORCE)")
            except psycopg.errors.InsufficientPrivilege:
                # FORCE may not end an autovacuum worker for a plain owner; without it the server does.
                server.execute(f"DROP DATABASE {name}")


@contextlib.contextmanager
def scratch_database(server_url: str) -> Iterator[str]:
    """Create a database with the schema installed, yield its URL, and drop it. The login needs CREATEDB."""
    with empty_database(server_url) as url:
        migrate(url)
        yield url
