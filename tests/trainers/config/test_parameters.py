import numpy as np
import pytest
import yaml

from envs.parameters import draw
from trainers import UserError
from trainers.config import parameters


def read(text):
    return parameters.read("mass", yaml.safe_load(text), "mass")


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("'3e-1'", 0.3),
        ("{sampler_type: uniform, max_value: 4}", ("uniform", 0, 4)),
        ("{sampler-type: uniform, min_value: 0.5, max_value: 10}", ("uniform", 0.5, 10)),
        ("{Sampler_Type: Gaussian, sampler_parameters: {mean: 1, st_dev: 2}}", ("gaussian", 1, 2)),
        ("{sampler-type: multirange_uniform, intervals: [[7, 10]]}", ("multirange", 7, 10)),
        (
            "{sampler_type: multirangeuniform, sampler_parameters: {intervals: [[1, 2], [3, 4]]}}",
            ("multirange", 1, 2, 3, 4),
        ),
        ("{sampler_type: constant, sampler_parameters: {value: 2}}", 2),
    ],
)
def test_both_sampler_formats_are_read_and_written_back(text, value):
    lessons = read(text)
    assert [lesson.value for lesson in lessons] == [value]
    assert read(yaml.safe_dump(parameters.as_data({"mass": lessons})["mass"])) == lessons


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("heavy", "mass must be a number"),
        ("1e39", "mass must be a number"),
        ("{min_value: 1}", "needs a number, a sampler_type or a curriculum"),
        ("{sampler_type: gausian}", "The nearest is 'gaussian'"),
        ("{sampler_type: uniform, min: 1, max_value: 2}", "'min'. Choose from .*min_value"),
        ("{sampler_type: uniform, min_value: 2, max_value: 1}", "from 2 down to 1"),
        ("{sampler_type: gaussian, mean: 2, st_dev: -1}", "0 or more"),
        ("{sampler_type: multirangeuniform, intervals: [1, 2]}", "must be pairs"),
        ("{curriculum: {value: 1}}", "must be a list"),
        ("{curriculum: [{value: 1}, {value: 2}]}", "needs completion_criteria"),
        (
            "{curriculum: [{value: 1, completion_criteria: {measure: rewards}}, {}]}",
            "one of reward, progress",
        ),
        (
            "{curriculum: [{value: 1, completion_criteria: {measure: progress,threshold: 5}}, {}]}",
            "from 0 to 1",
        ),
    ],
)
def test_a_mistake_is_refused_with_its_cause(text, message):
    with pytest.raises(UserError, match=message):
        read(text)


def test_draws_follow_their_sampler_and_weight_intervals_by_length():
    random = np.random.default_rng(0)
    multirange, gaussian = (
        np.array([draw(sampler, random) for _ in range(4000)])
        for sampler in (("multirange", 7, 10, 15, 20), ("gaussian", 1, 0.2))
    )
    assert np.histogram(multirange, [7, 10, 15, 20])[0] / 4000 == pytest.approx(
        [3 / 8, 0, 5 / 8], abs=0.03
    )
    assert (gaussian.mean(), gaussian.std()) == pytest.approx((1, 0.2), abs=0.01)
