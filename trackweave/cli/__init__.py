"""The command line: one module for each command, with heavy imports kept inside the commands."""
