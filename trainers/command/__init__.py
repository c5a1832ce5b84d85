"""The command line: from flags to a plan, and from a plan to a finished job."""
