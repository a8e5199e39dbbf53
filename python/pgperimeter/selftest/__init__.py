"""Runs the shipped pgTAP suite in a scratch database."""

from pgperimeter.selftest._pgtap import pgtap_database
from pgperimeter.selftest._suite import Outcome, run_suite

__all__ = ["Outcome", "pgtap_database", "run_suite"]
