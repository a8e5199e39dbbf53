"""A spend and abuse perimeter for AI agents, inside PostgreSQL."""
