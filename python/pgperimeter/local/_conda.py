"""Installs a program from conda-forge into the cache, without root."""

import asyncio
import fcntl
import importlib.util
import shutil
import subprocess
import sys
from pathlib import Path

from pgperimeter.local._host import LocalServerError, cache_dir

_READY = ".ready"


def conda_bindir(package: str, major: int) -> Path:
    """The `bin` directory of a package's major version, downloaded on first use."""
    prefix = cache_dir() / f"{package}-{major}"
    if not (prefix / _READY).exists():
        _download(f"{package} {major}.*", prefix)
    return prefix / "bin"


def _download(spec: str, prefix: Path) -> None:
    if importlib.util.find_spec("rattler") is None:
        raise LocalServerError(
            f"{spec} is not installed. Install it, or install pgperimeter with its extra [local], "
            "which downloads it from conda-forge."
        )
    prefix.parent.mkdir(parents=True, exist_ok=True)
    prefix.parent.chmod(0o755)
    with (prefix.parent / "download.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if (prefix / _READY).exists():
            return
        print(f"Downloading {spec} from conda-forge to {prefix}", file=sys.stderr)
        shutil.rmtree(prefix, ignore_errors=True)
        # py-rattler sometimes crashes as Python exits: it gets its own process, and the marker is the result.
        child = subprocess.run(
            [sys.executable, "-P", __file__, spec, prefix], capture_output=True, text=True, umask=0o022
        )
    if not (prefix / _READY).exists():
        raise LocalServerError(f"could not download {spec} from conda-forge: {child.stderr[-500:].strip()}")


async def _install(spec: str, prefix: Path) -> None:
    from rattler import VirtualPackage, install, solve

    records = await solve(["conda-forge"], [spec], virtual_packages=VirtualPackage.detect())
    await install(records, prefix, cache_dir=prefix.parent / "packages", show_progress=False)
    (prefix / _READY).touch()


if __name__ == "__main__":
    try:
        asyncio.run(_install(sys.argv[1], Path(sys.argv[2])))
    except Exception as error:  # py-rattler's errors share no base class
        sys.exit(str(error))
