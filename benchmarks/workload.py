"""The work that every trainer in a speed benchmark does, and one trainer's trial of it."""

from dataclasses import dataclass

LR = 3e-4  # of the on-policy algorithms
CG_STEPS = 15
MEMORY_SIZE = 64
PREFILL = 320  # frames
WARM_UP = 2  # updates
PICTURES = "benchmarks.catch:Catch"


@dataclass(frozen=True)
class Workload:
    """Its length is counted in rollouts, each of which is followed by an update."""

    algorithm: str
    env: str
    updates: int  # that are timed
    warm_up: int = WARM_UP  # updates before those, in which JAX and troupe compile their steps
    copies: int = 16
    rollout: int = 128
    hidden: tuple[int, ...] = (64, 64)  # in each network: tanh on-policy, and ReLU off-policy
    batch_size: int = 256
    epochs: int = 10  # for TRPO, of the critic
    updates_per_frame: float = 0  # gradient steps, if the algorithm is off-policy
    lstm: bool = False
    device: str = "cpu"
    precision: str = "float32"  # troupe's

    @property
    def frames(self) -> int:
        """How many are timed."""
        return self.updates * self.copies * self.rollout

    @property
    def untimed_frames(self) -> int:
        return PREFILL * bool(self.updates_per_frame) + self.warm_up * self.copies * self.rollout

    @property
    def task_id(self) -> str:
        """The environment's name in Gymnasium."""
        return self.env.removeprefix("gymnasium:")


@dataclass(frozen=True)
class Trial:
    trainer: str  # "troupe", "sb3", "sbx" or "physics"
    work: Workload
    threads: int = 1  # a peer's
    vector: str = ""  # a peer's: "dummy", "subproc" or "envpool"
    busy: bool = False  # whether another process keeps one core busy meanwhile
