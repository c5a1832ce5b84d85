"""Problems with an environment that the user can fix."""


class UserError(Exception):
    """Its message names the cause and the fix. The command line prints it with no traceback."""
