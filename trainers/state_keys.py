"""How a built-in class declares which of its attributes a checkpoint stores."""


def state_keys(*attributes: str, **renamed: str) -> dict[str, str]:
    """The value for a class's `STATE`: each stored key, and the attribute that holds it.

    An attribute is stored under its own name. After a rename, `old_key="new_attribute"` keeps
    existing checkpoints loading. Adding, removing or changing a key needs a migration.
    """
    return {**{name: name for name in attributes}, **renamed}


def declared_keys(cls: type) -> dict[str, str]:
    """The `STATE` of a class and of all its base classes."""
    return {
        key: attribute
        for base in reversed(cls.__mro__)
        for key, attribute in vars(base).get("STATE", {}).items()
    }
