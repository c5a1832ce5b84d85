"""Errors and warnings about problems that the user can fix."""

import logging

warn = logging.getLogger("troupe").warning


class UserError(Exception):
    """Its message names the cause and the fix. The command line prints it with no traceback."""
