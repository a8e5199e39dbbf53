"""The routes, one module for each area."""

from pgperimeter.http.routes import health, keys, platform, runs, sockets, threats

ROUTERS = [
    sockets.router,
    runs.router,
    threats.router,
    keys.router,
    platform.router,
    health.router,
]
