"""The Redis quarantine gate. It needs no database and seals nothing; `pgperimeter.threats` adds the chain."""

from pgperimeter.quarantine.gate import AsyncQuarantine, Quarantine
from pgperimeter.quarantine.keys import ApiKey
from pgperimeter.quarantine.results import Threat, Verdict

__all__ = ["ApiKey", "AsyncQuarantine", "Quarantine", "Threat", "Verdict"]
