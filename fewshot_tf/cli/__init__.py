"""The command line: flags to calls, and results to text."""
