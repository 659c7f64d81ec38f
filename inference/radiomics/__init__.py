"""MR radiomics."""
