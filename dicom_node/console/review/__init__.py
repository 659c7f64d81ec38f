"""The pages on which a reader checks, corrects and signs a result, or outlines an MR lesion.

`pages`, `subjects`, `drafts` and `measurer` run in the receiving process. `desk` and the `open_`
modules run in the measuring process, which holds the images.
"""
