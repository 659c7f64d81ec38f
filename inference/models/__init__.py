"""Model bundles, logistic models and networks."""
