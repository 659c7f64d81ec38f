"""Scales a PET's stored values to SUV."""
