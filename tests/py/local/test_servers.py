"""Private servers keep to loopback, keep their data, and never outlive their program."""

import signal
import subprocess
import sys
from pathlib import Path

import psutil
import psycopg
import pytest
import redis

from pgperimeter.local import LocalPostgres, LocalRedis, LocalServerError

HOLDS_SERVERS = """
import select, sys
from pgperimeter.local import LocalPostgres, LocalRedis
servers = LocalPostgres(durable=False), LocalRedis(durable=False)
for server in servers:
    server.start()
print(*(f"{server.pid}={server.data_dir}" for server in servers), flush=True)
while not any(select.select([sys.stdin], [], [], 0.1)):  # a signal just before a wait does not end it
    pass
"""


def value(url, query):
    with psycopg.connect(url) as connection:
        return connection.execute(query).fetchone()[0]


def test_postgres_listens_on_loopback_and_needs_its_password(postgres, postgres_version):
    assert value(postgres.url, "SHOW listen_addresses") == "127.0.0.1"
    assert value(postgres.url, "SHOW unix_socket_directories") == ""
    assert value(postgres.url, "SHOW server_encoding") == "UTF8"
    major = int(value(postgres.url, "SHOW server_version_num")) // 10000
    assert major == postgres.version == (postgres_version or major)
    with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
        psycopg.connect(postgres.url, password="wrong")


def test_postgres_is_durable_and_comes_back_from_a_crash(postgres_version):
    with LocalPostgres(postgres_version, settings={"work_mem": "7MB"}) as server:
        url = server.url
        assert (value(url, "SHOW fsync"), value(url, "SHOW work_mem")) == ("on", "7MB")
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute("CREATE TABLE kept AS SELECT 42 AS answer")
            server.kill()
            with pytest.raises(psycopg.OperationalError):
                connection.execute("SELECT 1")
        server.start()
        assert value(url, "TABLE kept") == 42
    assert not server.data_dir.exists()


def test_a_data_directory_outlasts_its_server(postgres_version, tmp_path):
    data_dir = tmp_path / "my data"
    with LocalPostgres(postgres_version, data_dir=data_dir, durable=False) as first:
        with psycopg.connect(first.url) as connection:
            connection.execute("CREATE TABLE kept AS SELECT 42 AS answer")
        with pytest.raises(LocalServerError, match="lock file"), LocalPostgres(data_dir=data_dir):
            pass
    with LocalPostgres(data_dir=data_dir, port=first.port) as second:
        assert second.version == first.version
        assert value(first.url, "TABLE kept") == 42


def test_a_directory_with_other_files_is_left_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    before = tmp_path.stat()
    with pytest.raises(LocalServerError, match="neither empty nor"), LocalPostgres(data_dir=tmp_path):
        pass
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]
    assert tmp_path.stat().st_uid == before.st_uid


def test_what_stops_a_start_is_named(postgres):
    with pytest.raises(LocalServerError, match=f"port {postgres.port} is in use"):
        LocalRedis(port=postgres.port).start()
    with pytest.raises(LocalServerError, match="15 to 18"):
        LocalPostgres(9)
    with pytest.raises(LocalServerError, match="no_such"), LocalPostgres(settings={"no_such": 1}):
        pass


def test_redis_needs_its_password_and_comes_back_from_a_crash():
    with LocalRedis() as server:
        with redis.Redis.from_url(server.url) as client:
            assert client.config_get("bind") == {"bind": "127.0.0.1"}
            client.set("kept", 42)
        with pytest.raises(redis.AuthenticationError):
            redis.Redis("127.0.0.1", server.port, retry=None).ping()
        server.kill()
        server.start()
        with redis.Redis.from_url(server.url) as client:
            assert client.get("kept") == b"42"


@pytest.mark.parametrize("ending", [None, signal.SIGINT, signal.SIGTERM])
def test_servers_end_with_their_program(ending):
    with subprocess.Popen(
        [sys.executable, "-c", HOLDS_SERVERS],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        # A shell's background jobs inherit an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as program:
        servers = [word.split("=") for word in program.stdout.readline().split()]
        processes = [psutil.Process(int(pid)) for pid, _ in servers]
        assert len(processes) == 2
        if ending:
            program.send_signal(ending)
        else:
            program.stdin.close()
        program.wait()
    assert not any(process.is_running() for process in processes)
    assert not any(Path(data_dir).exists() for _, data_dir in servers)
