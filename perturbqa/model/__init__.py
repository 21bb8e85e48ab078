"""Windows, the loss, the training loop and prediction."""
