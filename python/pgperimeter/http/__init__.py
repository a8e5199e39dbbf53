"""The HTTP edge: `create_app(Settings(database_url, redis_url))` is an ASGI app. Needs the extra `http`."""

from typing import TYPE_CHECKING

from pgperimeter.http.settings import Settings

if TYPE_CHECKING:
    from pgperimeter.http.app import App


def create_app(settings: Settings) -> "App":
    """The edge, to serve or to mount in another app. Nothing connects until it is used."""
    from pgperimeter.http.app import App  # not at the top: the CLI reads `Settings` without the web stack

    return App(settings)


__all__ = ["Settings", "create_app"]
