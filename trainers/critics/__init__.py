"""Value functions that several algorithms share."""
