"""Evidence that leaves the database: exports, signed checkpoints, and their verification."""

from pgperimeter.audit._export import export_line

__all__ = ["export_line"]
