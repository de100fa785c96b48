"""The commands. Nothing slow is imported until the arguments have been read."""
