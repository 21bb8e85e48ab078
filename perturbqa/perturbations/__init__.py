"""Ways to destroy an input. Nothing here imports torch.

The paper's four are in `paper.py`. They belong to the core, with `perturbed.py`, `text.py`, `language.py` and
`function_words.py`. The other modules add our further perturbations, and look all of them up by name.
"""
