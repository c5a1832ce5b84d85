"""One seed for each copy of an environment."""

import numpy as np


def copy_seeds(seed: int, copies: int) -> list[int]:
    """Hashed from `seed`, since with `seed + i` neighbouring runs would share all copies but one.

    A copy's seed does not depend on how many copies there are.
    """
    return [int(word) for word in np.random.SeedSequence(seed).generate_state(copies)]
