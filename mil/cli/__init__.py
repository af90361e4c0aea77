"""The command line."""

from mil.cli.main import SweepFailures, main

__all__ = ["SweepFailures", "main"]
