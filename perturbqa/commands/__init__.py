"""The subcommands. Each imports torch and pandas only when it runs, so that the others start at once."""
