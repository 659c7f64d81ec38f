"""The papers' ways to fit a model. `train` takes any of them from a cohort to a bundle."""
