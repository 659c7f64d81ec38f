"""MRI radiomics: measures each drawn lesion on each sequence, and applies installed models."""
