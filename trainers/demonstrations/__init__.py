"""Expert demonstrations: recording them, and reading their files."""
