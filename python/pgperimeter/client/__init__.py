"""The Python client: `Perimeter` and `AsyncPerimeter`.

What both do is written once, as plans (see `plan`), which `database` carries out blocking or awaiting.
"""

from pgperimeter.client.async_perimeter import AsyncPerimeter
from pgperimeter.client.launch import Launch
from pgperimeter.client.perimeter import Perimeter
from pgperimeter.client.results import Claim, Decision
from pgperimeter.client.run import AsyncRun, Run

__all__ = ["AsyncPerimeter", "AsyncRun", "Claim", "Decision", "Launch", "Perimeter", "Run"]
