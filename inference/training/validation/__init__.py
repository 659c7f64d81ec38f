"""Bundles, readers and IPI compared on an outside cohort."""
