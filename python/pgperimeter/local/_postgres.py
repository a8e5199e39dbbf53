"""A private PostgreSQL."""

import contextlib
import functools
import glob
import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import psycopg

from pgperimeter.local._conda import conda_bindir
from pgperimeter.local._host import LOOPBACK, LocalServerError, is_root, unprivileged
from pgperimeter.local._server import Server

_VERSIONS = range(15, 19)
# Packagers keep the server's programs off PATH, so that several versions can be installed.
_PACKAGED = (
    "/usr/lib/postgresql/*/bin/initdb",
    "/usr/pgsql-*/bin/initdb",
    "/opt/homebrew/opt/postgresql@*/bin/initdb",
)
_NOT_DURABLE = {"fsync": "off", "full_page_writes": "off"}


class LocalPostgres(Server):
    """A private PostgreSQL: an installed one if there is one, else conda-forge's.

    `version` is a major version, 15 to 18: by default that of the data in `data_dir`, else the newest
    installed. `data_dir` is the cluster's own directory, so a base backup of one server can start another.
    `durable=False` turns off fsync. As root, the server runs as `nobody`.
    """

    _name = "PostgreSQL"

    def __init__(
        self,
        version: int | None = None,
        *,
        data_dir: Path | str | None = None,
        port: int | None = None,
        settings: Mapping[str, object] | None = None,
        durable: bool = True,
    ) -> None:
        super().__init__(data_dir=data_dir, port=port, settings=settings, durable=durable)
        self._version_file = self.data_dir / "PG_VERSION"
        if version is None and self._version_file.exists():
            version = int(self._version_file.read_text())
        self.version = max(_installed(), default=_VERSIONS[-1]) if version is None else version
        if self.version not in _VERSIONS:
            raise LocalServerError(f"PostgreSQL {version} is not supported: choose 15 to 18")
        self.bindir = _installed().get(self.version) or conda_bindir("postgresql", self.version)

    @property
    def url(self) -> str:
        """The superuser's URL for the database `postgres`."""
        return f"postgresql://postgres:{self.password}@{LOOPBACK}:{self.port}/postgres"

    def _prepare(self) -> None:
        exists = self._version_file.exists() and self._password_file.exists()
        if not exists and any(self.data_dir.iterdir()):
            raise LocalServerError(f"{self.data_dir} is neither empty nor a data directory of pgperimeter's")
        self.data_dir.chmod(0o700)
        if account := unprivileged():
            for path in (self.data_dir, *self.data_dir.rglob("*")):
                os.lchown(path, account["user"], account["group"])
        if not exists:
            try:
                self._initdb()
            except BaseException:  # Ctrl-C too: half a cluster would block the next start
                shutil.rmtree(self.data_dir, ignore_errors=True)
                raise

    def _initdb(self) -> None:
        command = [f"{self.bindir}/initdb", "--username=postgres", "--auth=scram-sha-256", "--pwprompt"]
        command += ["--encoding=UTF8", "--locale=C", *([] if self._durable else ["--no-sync"])]
        with self._process_options() as options:
            # With no terminal in its new session, initdb prompts on stdin: the password stays off argv.
            done = subprocess.run(
                command, input=f"{self.password}\n" * 2, capture_output=True, text=True, **options
            )
        if done.returncode:
            raise LocalServerError(f"initdb failed: {done.stderr.strip()}")

    def _arguments(self) -> list[str]:
        settings = {
            "listen_addresses": LOOPBACK,
            "port": self.port,
            "unix_socket_directories": "",
            "timezone": "UTC",
            "max_connections": 200,
            **({} if self._durable else _NOT_DURABLE),
            **self._settings,
        }
        return [f"--{name}={value}" for name, value in settings.items()]

    def _spawn(self, log: IO[bytes]) -> subprocess.Popen[bytes]:
        if account := unprivileged():  # a base backup reads every file in the directory
            for path in (self._password_file, self.log_file):
                os.chown(path, account["user"], account["group"])
        command = [f"{self.bindir}/postgres", *self._arguments()]
        with self._process_options() as options:
            return subprocess.Popen[bytes](
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, **options
            )

    @contextlib.contextmanager
    def _process_options(self) -> Iterator[dict[str, Any]]:
        # `nobody` cannot walk to a directory under root's home, so on Linux it is handed the directory open.
        descriptor = os.open(self.data_dir, os.O_RDONLY)
        by_descriptor = Path(f"/proc/self/fd/{descriptor}")
        data_dir = by_descriptor if is_root() and by_descriptor.exists() else self.data_dir
        try:
            yield {
                "env": {"PATH": os.defpath, "LC_ALL": "C", "PGDATA": str(data_dir)},
                "pass_fds": [descriptor],
                "start_new_session": True,
                **unprivileged(),
            }
        finally:
            os.close(descriptor)

    def _answers(self) -> bool:
        try:
            psycopg.connect(self.url, connect_timeout=5, sslmode="disable").close()
        except psycopg.OperationalError:
            return False
        return True


@functools.cache
def _installed() -> dict[int, Path]:
    """The `bin` directory of each supported version that the server's account can run."""
    found = {}
    packaged = [path for pattern in _PACKAGED for path in glob.glob(pattern)]  # noqa: PTH207
    for initdb in filter(None, [*packaged, shutil.which("initdb")]):
        bindir = Path(initdb).resolve().parent
        with contextlib.suppress(OSError, subprocess.CalledProcessError):
            banner = subprocess.check_output([bindir / "postgres", "--version"], text=True, **unprivileged())
            if (major := re.search(r"\d+", banner)) and int(major[0]) in _VERSIONS:
                found[int(major[0])] = bindir
    return found
