"""Sends a recorded trace through the real SQL gates, to try limits before enforcing them."""
