import codecs
import collections
import os
import pickle
import random

import numpy as np
import pytest

from trainers.demonstrations.episodes import InvalidFile
from trainers.demonstrations.pickles import loads

ARRAYS = [
    np.arange(6, dtype=">f4").reshape(2, 3),
    np.asfortranarray(np.arange(6).reshape(2, 3)),
    np.array([True, False]),
    np.zeros((0, 4), np.uint8),
]


@pytest.mark.parametrize("protocol", range(6))
def test_plain_data_and_arrays_load_in_every_protocol(protocol):
    plain = [None, True, -1, 2**70, 0.5, "é", b"\xff", {"a": [1], 2: {}}, (), (1, 2, 3, 4)]
    ragged = np.array([[1], [2, 3]], object)
    others = [np.float32(1.5), np.int64(3), collections.OrderedDict(a=1), ragged]
    data = pickle.dumps([plain, ARRAYS * 2, others, collections.deque([1], 5)], protocol)
    ours, arrays, converted, queue = loads(data)
    assert ours == [list(value) if isinstance(value, tuple) else value for value in plain]
    assert (converted, queue) == ([1.5, 3, {"a": 1}, [[1], [2, 3]]], [1])
    for array, expected in zip(arrays, ARRAYS * 2, strict=True):
        np.testing.assert_array_equal(array, expected)


class Calls:
    def __init__(self, *call):
        self.call = call

    def __reduce__(self):
        return self.call


@pytest.mark.parametrize("protocol", [0, 2, 5])
def test_no_function_that_a_file_names_is_called(protocol, tmp_path):
    with pytest.raises(InvalidFile, match=r"holds '\w+\.mkdir', and only plain containers"):
        loads(pickle.dumps([Calls(os.mkdir, (str(tmp_path / "made"),))], protocol))
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    "thing",
    [
        Calls(np.ndarray, ((1,), np.dtype(object), bytes(8))),
        Calls(np._core.multiarray.scalar, (np.dtype(object), bytes(8))),
        Calls(bytes, (10**12,)),
        np.zeros(1, [("a", object)]),
        {((((),),),): 1},
    ],
)
def test_no_bytes_become_pointers_or_sizes(thing):
    with pytest.raises(InvalidFile):
        loads(pickle.dumps(thing))


@pytest.mark.parametrize(
    "key",
    [b")" + b"q\0h\0\x86" * 26, b")" + b"\x85" * 1000],
    ids=["a pair of the same pair, 26 times over", "1000 levels"],
)
def test_a_nested_tuple_is_never_hashed(key):
    data = b"\x80\x04}" + key + b"K\1s."
    assert len(pickle.loads(data)) == 1  # at greater depths, it hangs or crashes
    with pytest.raises(InvalidFile):
        loads(data)


def test_a_memo_index_allocates_no_table():
    assert loads(b"\x80\x04]r\xff\xff\xff\xff.") == []


def test_one_string_cannot_be_copied_without_limit():
    arguments = "a" * 10**4, "latin1"
    with pytest.raises(InvalidFile, match="far more than its own size"):
        loads(pickle.dumps([Calls(codecs.encode, arguments) for _ in range(100)]))


@pytest.mark.filterwarnings("ignore:invalid escape sequence")
def test_corruption_raises_no_other_error_than_invalid_file():
    generator, refused = random.Random(0), 0
    for protocol in (0, 2, 5):
        whole = pickle.dumps([[ARRAYS[0], [np.float32(1)], {"a": np.array([{}])}]], protocol)
        for end in range(len(whole)):
            with pytest.raises(InvalidFile):
                loads(whole[:end])
        for _ in range(1000):
            data = bytearray(whole)
            data[generator.randrange(len(data))] = generator.randrange(256)
            try:
                loads(bytes(data))
            except InvalidFile:
                refused += 1
    assert refused > 1000
