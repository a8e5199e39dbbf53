"""The quarantine gate joined to the chain: per-tenant limits, sealed refusals, throttles and releases."""

from pgperimeter.threats.aio import AsyncThreats
from pgperimeter.threats.sync import Threats

__all__ = ["AsyncThreats", "Threats"]
