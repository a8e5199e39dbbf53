"""What the servers need from this machine: an account, directories and a port."""

import errno
import os
import pwd
import random
import socket
from pathlib import Path
from typing import Any

from pgperimeter.errors import PerimeterError

LOOPBACK = "127.0.0.1"


class LocalServerError(PerimeterError):
    """A private server could not be installed or started."""


def is_root() -> bool:
    """Whether this process runs as root."""
    return os.geteuid() == 0


def unprivileged() -> dict[str, Any]:
    """Arguments that make `subprocess` leave root, which PostgreSQL refuses to run as."""
    if not is_root():
        return {}
    account = pwd.getpwnam("nobody")
    return {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": [], "cwd": "/"}


def cache_dir() -> Path:
    """Where downloaded programs are kept. Root's are outside its home, so that `nobody` can run them."""
    if is_root():
        return Path("/var/cache/pgperimeter")
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pgperimeter"


def state_dir() -> Path:
    """The usual place for this user's lasting data directories."""
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share") / "pgperimeter"


def port_is_free(port: int) -> bool:
    """Whether a server could listen on this loopback port now."""
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError:
        return False
    return True


def free_port() -> int:
    """A free port below the ephemeral range, where no outgoing connection can take it during a restart.

    For about a minute no other call gives it, in any process, so its server need not start at once.
    Redis Cluster also listens 10000 higher, so that port must be free too.
    """
    while True:
        port = random.SystemRandom().randrange(12000, 22000)
        if port_is_free(port + 10000) and _reserve(port):
            return port


def _reserve(port: int) -> bool:
    """Leave a closed connection waiting on the port, unless anything at all is on it.

    While it is in TIME_WAIT, only a socket with SO_REUSEADDR can be bound there. Servers set that before
    they bind; this sets it after.
    """
    with socket.socket() as listener:
        try:
            listener.bind((LOOPBACK, port))
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
            return False
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.listen()
        with socket.create_connection((LOOPBACK, port)):
            listener.accept()[0].close()  # the end that closes first is the one that waits
    return True
