"""Turns SEG and RTSTRUCT objects into masks."""
