"""The brain template, and the registration of a PET to it."""
