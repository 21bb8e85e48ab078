"""One training run under a study's settings: the core's loop, with names for functions, checkpoints and trackers."""
