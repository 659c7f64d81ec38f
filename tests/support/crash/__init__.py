"""The crash trial: faults and corrections in a seeded order, judged by a model of what is right."""
