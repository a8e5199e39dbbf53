"""A private Redis."""

import shutil
import subprocess
from typing import IO

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from pgperimeter.local._conda import conda_bindir
from pgperimeter.local._host import LOOPBACK
from pgperimeter.local._server import Server

_CONDA_VERSION = 7
_CONFIG = "redis.conf"


class LocalRedis(Server):
    """A private Redis: an installed one if there is one, else conda-forge's.

    It keeps an append-only file; `settings={"appendonly": "no"}` makes a restart lose its data.
    """

    _name = "Redis"

    @property
    def url(self) -> str:
        """The URL of database 0, with the password."""
        return f"redis://:{self.password}@{LOOPBACK}:{self.port}/0"

    def _prepare(self) -> None:
        settings = {
            "bind": LOOPBACK,
            "port": self.port,
            "requirepass": self.password,
            "masterauth": self.password,
            "save": "",
            "appendonly": "yes",
            "appendfsync": "everysec" if self._durable else "no",
            **self._settings,
        }
        config = self.data_dir / _CONFIG
        config.touch(mode=0o600)
        config.write_text("".join(f"{name} {str(value) or repr('')}\n" for name, value in settings.items()))

    def _spawn(self, log: IO[bytes]) -> subprocess.Popen[bytes]:
        program = shutil.which("redis-server") or (
            conda_bindir("redis-server", _CONDA_VERSION) / "redis-server"
        )
        return subprocess.Popen(
            [program, self.data_dir / _CONFIG],
            cwd=self.data_dir,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )

    def _answers(self) -> bool:
        try:
            with redis.Redis.from_url(self.url, socket_timeout=5, retry=Retry(NoBackoff(), 0)) as client:
                return bool(client.ping())
        except redis.RedisError:
            return False
