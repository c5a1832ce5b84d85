"""The collector of offline algorithms, which takes no environment steps."""

from collections.abc import Collection

from ..signals import StopRequest
from .collector import Collector, EnvInfo
from .learners import Learners


class OfflineCollector(Collector):
    """Every behavior reports on every tick. The environment only provides specs and videos."""

    def __init__(self, env: EnvInfo) -> None:
        self.env = env

    def advance(self, learners: Learners, stop: StopRequest) -> Collection[str]:
        return learners.keys()
