"""What a frame costs an Ape-X actor and its learner, and so how many actors a learner can serve.

Both run here in turn, on one thread, with all of Ray's messages but no network.
"""

import os
import pickle
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager

from trainers.cluster.trajectory import merge_ticks
from trainers.cluster.worker import RolloutRequest, RolloutWorker, serialize
from trainers.config.merge import Layer, merge
from trainers.training.learner import Learner

TASKS = {"CartPole-v1": 200, "benchmarks/catch.py:Catch": 8}  # with the rounds that are timed
COPIES, WARM_UP, UPDATES = 16, 3, 8
PAPERS_RATIO = 0.78  # rows sampled for each new one: 9,700 and 12,500 a second (section 4.1)


def costs(task: str, rounds: int) -> tuple[float, float, float, Learner]:
    """Seconds for an actor's frame, for the learner to store one, and for an update."""
    spent = Counter[str]()

    @contextmanager
    def timed(part: str) -> Iterator[None]:
        start = time.thread_time_ns()
        yield
        spent[part] += time.thread_time_ns() - start

    settings = {"algorithm": "apex", "prefill_steps": 0, "buffer_size": 20_000}
    with closing(RolloutWorker({"name": task, "copies": COPIES})) as worker:
        [(name, spec)] = worker.describe(None)[1].items()
        learner = Learner(name, spec, merge(task, "gymnasium", [Layer(settings)]))
        quota, table = COPIES * learner.settings.rollout, learner.in_flight.recurrent_state.table
        for number in range(WARM_UP + rounds):
            if number == WARM_UP:
                spent.clear()
            weights = serialize({name: learner.policy})  # once for all actors
            request = RolloutRequest(weights, {name: table}, {name: quota}, (number,), {}, False)
            with timed("actor"):
                message = pickle.dumps(worker.play(request))
            with timed("storing"):
                for choices, step in merge_ticks([pickle.loads(message).trajectories[name]]):
                    if choices:
                        learner.record(choices["slots"], choices["choices"])
                    if step:
                        learner.observe(step)
                learner.buffer.give_first_priorities()  # type: ignore[attr-defined]
            if learner.ready():
                with timed("updates"):
                    learner.learn(0, UPDATES)
    counts = {"actor": quota, "storing": quota, "updates": UPDATES}
    actor, storing, update = (spent[part] / 1e9 / rounds / n for part, n in counts.items())
    return actor, storing, update, learner


def main() -> None:
    os.environ["LOKY_MAX_CPU_COUNT"] = (
        "1"  # as on a Ray worker, so that copies step in this process
    )
    print("| Task | Actor, a frame | Storing a frame | An update | Actors | At the paper's ratio |")
    print("|---" * 6 + "|")
    for task, rounds in TASKS.items():
        actor, storing, update, learner = costs(task, rounds)
        ratios = learner.settings.updates_per_frame, PAPERS_RATIO / learner.settings.batch_size
        cells = [f"{1e6 * seconds:,.0f} µs" for seconds in (actor, storing, update)]
        cells += [f"{actor / (storing + ratio * update):.2g}" for ratio in ratios]
        print(f"| {task.rpartition(':')[2]} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
