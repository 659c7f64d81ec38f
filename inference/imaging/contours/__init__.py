"""Turns what a reader has drawn into masks: SEG, RTSTRUCT, presentation states and SR regions."""
