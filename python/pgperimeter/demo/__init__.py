"""A short tour on private servers: abuse meets the real gates, and the database tells what happened."""
