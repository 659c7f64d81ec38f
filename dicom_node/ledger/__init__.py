"""The node's state, in SQLite."""
