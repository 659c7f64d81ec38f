"""Compares bundles, readers and a clinical index on an outside cohort."""
