"""Holds each model call's worst case before it is sent, and books what it used. Needs the extra `meter`.

One implementation serves `Perimeter.http_client()` and the edge's proxy. Read it from `_metering`.
The money rules are SQL's.
"""

from pgperimeter.meter._allowance import Allowance
from pgperimeter.meter._commons import Commons
from pgperimeter.meter._endpoints import endpoint_start, why_unmetered
from pgperimeter.meter._inflate import ENCODINGS, inflate
from pgperimeter.meter._instrument import instrument
from pgperimeter.meter._metering import Metering
from pgperimeter.meter._network import AUTHORIZE, Network, Way
from pgperimeter.meter._options import MeterOptions, Options
from pgperimeter.meter._payer import Payer, bill_to
from pgperimeter.meter._pipe import STALL_SECONDS
from pgperimeter.meter._refusal import LIMITED, RUN_ID, error_reply
from pgperimeter.meter._relay import Relay
from pgperimeter.meter._request import request_of
from pgperimeter.meter._transport import AsyncMeter, Meter
from pgperimeter.meter._wires import shape_at

__all__ = [
    "AUTHORIZE",
    "ENCODINGS",
    "LIMITED",
    "RUN_ID",
    "STALL_SECONDS",
    "Allowance",
    "AsyncMeter",
    "Commons",
    "Meter",
    "MeterOptions",
    "Metering",
    "Network",
    "Options",
    "Payer",
    "Relay",
    "Way",
    "bill_to",
    "endpoint_start",
    "error_reply",
    "inflate",
    "instrument",
    "request_of",
    "shape_at",
    "why_unmetered",
]
