"""The `fastps` command. Its modules import NumPy and torch only inside a running command."""
