"""The node's state in SQLite. All SQL is in this folder, and rows leave it as typed values."""
