"""Turns arrivals into jobs that are due, and frees disk space."""
