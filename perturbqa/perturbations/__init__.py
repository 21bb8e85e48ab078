"""Ways to destroy an input. Nothing here imports torch."""
