"""The work that every trainer in the speed benchmark does, and a timing of it."""

from dataclasses import dataclass

COPIES = 16
ROLLOUT = 128
BATCH_SIZE = 256
EPOCHS = 10  # for TRPO, of the critic
LR = 3e-4
CG_STEPS = 15
WARM_UP = 2  # updates that are not timed, in which JAX compiles and troupe traces its steps


@dataclass(frozen=True)
class Trial:
    trainer: str  # "troupe", "sb3", "sbx" or "physics"
    algorithm: str
    env: str
    updates: int
    threads: int = 1  # a peer's
    vector: str = ""  # a peer's: "dummy", "subproc" or "envpool"
    hidden: tuple[int, ...] = (64, 64)  # in each of two separate tanh networks
    device: str = "cpu"

    def rate(self, seconds: float) -> float:
        """Steps a second, if the timed updates took this long."""
        return self.updates * COPIES * ROLLOUT / seconds
