"""Serving the edge with uvicorn, in one process or several."""

import gc
import logging
import multiprocessing
import os
import signal
import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from threading import Thread

import uvicorn
from starlette.types import ASGIApp
from uvicorn.supervisors import Multiprocess

from pgperimeter.errors import PerimeterError
from pgperimeter.http import _logs, _protocols, create_app
from pgperimeter.http._edge import Edge
from pgperimeter.http._replies import log
from pgperimeter.http._settings import Settings

_config = partial(
    uvicorn.Config,
    http=_protocols.Http,
    ws=_protocols.WebSocket,
    access_log=False,
    proxy_headers=False,
    server_header=False,
    ws_per_message_deflate=False,
)


class Gateway:
    """Takes connections from the moment that it is made, though they wait for `serve`."""

    def __init__(
        self, host: str, port: int, workers: int, log_level: str, max_message_bytes: int, stop_timeout: int
    ) -> None:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            self._listener = socket.create_server((host, port), family=family)
        except OSError as error:
            raise PerimeterError(f"cannot listen on {host} port {port}: {error.strerror}") from error
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self._listener.getsockname()[1]}"
        self._stop_timeout = stop_timeout
        self._configure = partial(
            _config,
            factory=True,
            workers=workers,
            log_config=_logs.config(log_level),
            ws_max_size=max_message_bytes,
            timeout_graceful_shutdown=stop_timeout,
            timeout_worker_healthcheck=30,  # the default kills a worker that is only slow to load
            callback_notify=_stop_if_orphaned if workers > 1 else None,
            timeout_notify=0,
        )

    def serve(self, settings: Settings) -> None:
        """Serve until SIGTERM or SIGINT, then finish the requests that are under way and return."""
        Edge(settings)  # a bad URL is an error here, not a crash in each worker
        config = self._configure(partial(_load, settings, self._stop_timeout))
        log.info("Listening", extra={"facts": {"url": self.url, "workers": config.workers}})
        # Once it has stopped, uvicorn raises the signal again, which by default would end us with a failure.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            if config.workers == 1:
                uvicorn.Server(config).run([self._listener])
            else:
                with tempfile.TemporaryDirectory(prefix="pgperimeter-metrics-") as shared:
                    os.environ["PROMETHEUS_MULTIPROC_DIR"] = shared
                    Multiprocess(config, sockets=[self._listener]).run()
        log.info("Stopped")


@contextmanager
def on_a_thread(settings: Settings, stop_timeout: int) -> Iterator[str]:
    """Serve through a block, and leave signals and logging to the program."""
    config = _config(_app(settings, stop_timeout), log_config=None, timeout_graceful_shutdown=stop_timeout)
    server = uvicorn.Server(config)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = Thread(target=server.run, args=[[listener]], name="pgperimeter-edge", daemon=True)
        thread.start()
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join()


def _app(settings: Settings, stop_timeout: int) -> ASGIApp:
    app = create_app(settings)
    app.stop_timeout = stop_timeout
    return app


def _load(settings: Settings, stop_timeout: int) -> ASGIApp:
    app = _app(settings, stop_timeout)
    sys.setswitchinterval(0.0005)  # a thread that reads a large body must soon give way to the event loop
    # The log shows none of these, and a flood has a line for each refusal.
    logging.logThreads = logging.logMultiprocessing = False
    logging._srcfile = None
    gc.freeze()  # or every full collection would walk all the libraries, with requests waiting
    gc.set_threshold(5000)  # calls in flight are objects enough to set off collections that find nothing
    return app


async def _stop_if_orphaned() -> None:
    """A worker whose supervisor was killed would keep the port from the next gateway."""
    supervisor = multiprocessing.parent_process()
    if supervisor and not supervisor.is_alive():
        signal.raise_signal(signal.SIGTERM)
