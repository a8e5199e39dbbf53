"""Delivers a chain's events to webhooks. SQL keeps the cursors, the leases and the backoff."""
