"""Decides what a job's findings mean for the PACS, and publishes them. Start at `policy.py`."""
