"""Turns received studies into jobs, and runs them."""
