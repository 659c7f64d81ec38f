"""The ways to fit a model that routes build their recipes from.

`train` takes any recipe from a cohort to a bundle.
"""
