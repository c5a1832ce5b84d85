"""An expert's episodes: recording them, and reading the files that hold them."""
