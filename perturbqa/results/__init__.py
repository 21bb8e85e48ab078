"""Records become long-form frames, intervals and verdicts. Nothing here draws or words them."""
