"""`pgperimeter audit`: export, checkpoint and verify a chain, and tell incidents back from it."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

import click
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from pgperimeter.audit._checkpoints import Checkpoint, read_checkpoints, signed_checkpoints
from pgperimeter.audit._export import export_line, read_export
from pgperimeter.audit._keys import key_id, read_private_key, read_public_key, write_key_pair
from pgperimeter.audit._live import live_chain
from pgperimeter.audit._verdict import verify as verify_chain
from pgperimeter.cli import options
from pgperimeter.cli._admin import common_options, connect, done
from pgperimeter.cli.output import print_json, printable
from pgperimeter.errors import BadArgument, PerimeterError

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_NEW_FILE = click.Path(dir_okay=False, path_type=Path)
_public_keys = click.option(
    "--public-key", "key_files", type=_FILE, multiple=True, help="A key that signed checkpoints. Repeatable."
)


@click.group()
def audit() -> None:
    """Export, checkpoint and verify a tenant's chain."""


@audit.command()
@click.argument("tenant")
@click.option("--output", "-o", type=_NEW_FILE, help="A new file to write, in place of standard output.")
@options.database_url
def export(tenant: str, output: Path | None, database_url: str) -> None:
    """Write a chain as JSON Lines, also a pruned or deleted tenant's."""
    with live_chain(database_url, tenant) as chain, _whole_file(output) as file:
        file.writelines(export_line(tenant, event) for event in chain.events())


@audit.command()
@click.argument("path", type=_NEW_FILE)
@options.json_flag
def keygen(path: Path, as_json: bool) -> None:
    """Make a key for signing checkpoints at PATH, and its public key at PATH.pub."""
    public_path = Path(f"{path}.pub")
    name = key_id(write_key_pair(path, public_path))
    sentence = f"Made key {name}. Keep {path} from the database's owner, and give auditors {public_path}."
    done(as_json, sentence, {"key_id": name, "private_key": path, "public_key": public_path})


@audit.command()
@click.argument("tenant")
@click.option("--key", "key_file", type=_FILE, required=True, help="The private key, from `audit keygen`.")
@click.option("--output", "-o", type=_NEW_FILE, help="Check against this file's checkpoints, and add to it.")
@_public_keys
@click.option("--accept-pruned", is_flag=True, help="Sign even if every earlier checkpoint was pruned away.")
@options.database_url
def checkpoint(
    tenant: str,
    key_file: Path,
    output: Path | None,
    key_files: Sequence[Path],
    accept_pruned: bool,
    database_url: str,
) -> None:
    """Verify a chain, sign its head, and print the checkpoint as a line of JSON."""
    key = read_private_key(key_file)
    keys = [key.public_key(), *map(read_public_key, key_files)]
    earlier = signed_checkpoints(output, tenant, keys) if output and output.exists() else []
    with live_chain(database_url, tenant) as chain:
        verdict, head = verify_chain(tenant, chain, earlier)
    if head is None or verdict.status == "broken":
        raise PerimeterError(f"Nothing was signed. {verdict.summary}")
    if verdict.status == "unproved" and not accept_pruned:
        raise PerimeterError(f"Nothing was signed. {verdict.summary} To start afresh, add --accept-pruned.")
    signed = Checkpoint.sign(tenant, head, key)
    if output:
        signed.append_to(output)
    click.echo(signed.line())


@audit.command()
@click.argument("tenant", required=False)
@click.option(
    "--export", "file", type=click.File(encoding="utf-8"), help="Check this export, with no database."
)
@click.option("--checkpoint", "files", type=_FILE, multiple=True, help="A file of checkpoints. Repeatable.")
@_public_keys
@options.optional_database_url
@options.json_flag
def verify(
    tenant: str | None,
    file: TextIO | None,
    files: Sequence[Path],
    key_files: Sequence[Path],
    database_url: str | None,
    as_json: bool,
) -> None:
    """Check TENANT's live chain, or an export, against checkpoints. Exits with 1 if it does not hold."""
    if bool(files) != bool(key_files):
        raise click.UsageError("--checkpoint and --public-key go together.")
    keys = [read_public_key(path) for path in key_files]
    if file:
        tenant, events = read_export(file, tenant)
        verdict, _ = verify_chain(tenant, events, _checkpoints(files, tenant, keys))
    elif tenant is not None and database_url:
        checkpoints = _checkpoints(files, tenant, keys)
        with live_chain(database_url, tenant) as chain:
            verdict, _ = verify_chain(tenant, chain, checkpoints)
    else:
        raise click.UsageError("Give a TENANT and --database-url, or --export FILE.")
    done(as_json, f"{verdict.status.upper()}. {verdict.summary}", verdict)
    for gap in [] if as_json else verdict.not_proved:
        click.echo(printable(f"Not proved: {gap}"))
    if not verdict.ok:
        raise SystemExit(1)


@audit.command()
@click.argument("tenant")
@click.argument("agent")
@common_options
def incident(tenant: str, agent: str, database_url: str, as_json: bool) -> None:
    """Tell an agent's quarantines back from the chain: when, how many attempts, and who released it."""
    with connect(database_url, tenant) as db:
        incidents = db.rows("SELECT * FROM perimeter.agent_incidents(%s, %s)", tenant, agent)
    if as_json:
        print_json(incidents)
    elif incidents:
        click.echo("\n\n".join("\n".join(map(printable, _story(agent, row))) for row in incidents))
    else:
        click.echo(printable(f"The chain of {tenant} has no quarantine of {agent}."))


def _checkpoints(paths: Sequence[Path], tenant: str, keys: Sequence[Ed25519PublicKey]) -> list[Checkpoint]:
    checkpoints = []
    for path in paths:
        if not (found := signed_checkpoints(path, tenant, keys)):
            other = next(read_checkpoints(path), None)
            whose = f": its first is for tenant {other.tenant_id!r}" if other else ""
            raise BadArgument(f"{path} has no checkpoint for tenant {tenant!r}{whose}")
        checkpoints += found
    return list(dict.fromkeys(checkpoints))


@contextmanager
def _whole_file(path: Path | None) -> Iterator[TextIO]:
    """A new file that is removed on failure, as half an export looks like a short chain."""
    if path is None:
        yield sys.stdout
        return
    file = path.open("x", encoding="utf-8")
    try:
        with file:
            yield file
    except BaseException:
        path.unlink()
        raise


def _story(agent: str, row: dict[str, Any]) -> Iterator[str]:
    def line(column: str, text: str) -> str:
        return f"  {row[column].isoformat(' ', 'seconds')}  {text}"

    def who(column: str) -> str:
        role, person = row[column]["role"], row[column]["on_behalf_of"]
        return f"{person} (as {role})" if person else str(role)

    yield f"{agent}, events {row['first_seq']} to {row['last_seq']}"
    if row["kind"] == "spike":
        yield line("began_at", f"Quarantined. {row['message'] or ''}".strip())
    if row["throttled_at"]:
        yield line("throttled_at", f"Throttled by {who('throttled_by')}: {row['reason']}")
    if row["attempts"]:
        yield line("last_attempt_at", f"Last attempt. Refused in all: {row['attempts']:,}.")
    if row["released_at"]:
        yield line("released_at", f"Released by {who('released_by')}.")
    else:
        yield line("ends_at", "Its time runs out. Nobody has released it.")
