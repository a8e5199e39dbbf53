"""A loopback relay to the test's own PostgreSQL, which fails in the ways that networks do."""

import socket
import socketserver
import threading
from contextlib import suppress
from select import select

from psycopg.conninfo import conninfo_to_dict, make_conninfo


class Proxy(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, database_url):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.upstream = ("127.0.0.1", int(conninfo_to_dict(database_url)["port"]))
        self.url = make_conninfo(database_url, port=self.server_address[1], sslmode="disable")
        self.sent = []
        self.frozen = False
        self.down = False
        self.lose_request = None  # the next request that holds these bytes never arrives
        self.lose_reply = None  # the next request that holds these bytes is carried out, but not answered
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def count(self, marker):
        return sum(marker in chunk for chunk in self.sent)

    def __exit__(self, *_):
        self.down = True
        self.shutdown()
        self.server_close()


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        proxy, client = self.server, self.request
        doomed = False
        with suppress(OSError), socket.create_connection(proxy.upstream) as server:
            while not proxy.down:
                for source in select([] if proxy.frozen else [client, server], [], [], 0.01)[0]:
                    data = source.recv(1 << 20)
                    if not data or proxy.down or (source is server and doomed):
                        return
                    if source is server:
                        if not proxy.frozen:
                            client.sendall(data)
                        continue
                    proxy.sent.append(data)
                    if proxy.lose_request and proxy.lose_request in data:
                        proxy.lose_request = None
                        return
                    if proxy.lose_reply and proxy.lose_reply in data:
                        proxy.lose_reply, doomed = None, True
                    server.sendall(data)
