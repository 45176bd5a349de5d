"""Building nets from Python: definitions, names and scopes; and serving a finished one."""
