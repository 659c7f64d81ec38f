"""Paints FDG PET scans, with lymphoma, onto real patients' organ maps.

The ranges in this package are not measurements. They are meant to be wider than real scans vary,
so that what is fitted to the paintings does not lean on any one of them.
"""
