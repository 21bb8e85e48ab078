"""Tables and plots from run records, and the paper's own numbers."""
