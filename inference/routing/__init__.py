"""Decides from headers and requests what to run, wait for, decline or ignore."""
