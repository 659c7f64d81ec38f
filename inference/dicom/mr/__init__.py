"""Tells from an MR series' headers which sequence it is."""
