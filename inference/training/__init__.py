"""From a cohort to a bundle and its report.

`cohorts` reads the file and `extraction` gives each case its model inputs. `recipes` fits a model
to them, or `validation` tests bundles on them; both use `stats`. `reports` writes the results.
"""
