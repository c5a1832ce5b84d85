"""The layers and distributions that policies and critics are built from."""
