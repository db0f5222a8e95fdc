"""One file per command. Each parses arguments, calls a workflow and prints its result."""
