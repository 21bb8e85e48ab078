"""Train or reuse, evaluate or reuse."""
