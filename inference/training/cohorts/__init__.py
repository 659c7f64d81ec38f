"""A cohort file's cases, outcomes and feature columns, and their division into sides."""
