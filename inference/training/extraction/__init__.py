"""A cohort's model inputs, measured by the serving pipeline or read from a table."""
