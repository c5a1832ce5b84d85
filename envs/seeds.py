"""One seed for each copy of an environment."""

import numpy as np


def copy_seeds(seed: int, copies: int) -> list[int]:
    """Derive a seed for each copy. It does not depend on the number of copies.

    The seeds are hashed, since with `seed + i` neighbouring runs would share all copies but one.
    """
    return [int(word) for word in np.random.SeedSequence(seed).generate_state(copies)]
