"""Builds a `Case` from files, zips or a manifest."""
