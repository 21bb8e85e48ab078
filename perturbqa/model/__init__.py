"""The core: windows, the loss, the training loop and prediction. Begin with `training.py` and `losses.py`.

Besides itself it imports only examples, the paper's perturbations, errors, progress and the writing of files.
"""
