"""Synthetic studies and a small PACS."""
