"""Trains bundles on cohorts and validates them. Each route declares its own recipes.

`cohorts` reads the file and `extraction` gives each case its model inputs. `recipes` fits a model
to them, or `validation` tests bundles on them; both use `stats`. `reports` writes the results.
"""
