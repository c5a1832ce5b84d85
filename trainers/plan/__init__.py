"""From a request to a checked plan, and on to an open run, for the command and the library."""
