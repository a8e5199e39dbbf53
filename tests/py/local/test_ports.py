"""A port that is given out stays with its taker, who may start a server on it only later."""

import socket
import subprocess
import sys

from pgperimeter.local import LocalRedis, free_port, port_is_free

# Chosen by chance alone, about twenty of 600 ports would be given twice.
SOME = 300
TAKES_SOME = f"from pgperimeter.local import free_port; print(*(free_port() for _ in range({SOME})))"


def test_no_port_is_given_twice_by_one_process_or_by_two():
    with subprocess.Popen([sys.executable, "-c", TAKES_SOME], stdout=subprocess.PIPE) as other:
        ours = [free_port() for _ in range(SOME)]
        theirs = [int(port) for port in other.stdout.read().split()]
    assert len({*ours, *theirs}) == 2 * SOME


def test_a_given_port_answers_nobody_until_its_taker_listens():
    port = free_port()
    with socket.socket() as caller:
        assert caller.connect_ex(("127.0.0.1", port)) != 0
    assert port_is_free(port)
    with LocalRedis(port=port, durable=False):
        assert not port_is_free(port)
