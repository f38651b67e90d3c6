import collections
import pickle
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from rollscope.errors import FormatError
from rollscope.formats.restricted_pickle import Inert, load_pickle
from tests.formats.checkpoints.agents import Payload

PROTOCOLS = st.integers(0, pickle.HIGHEST_PROTOCOL)
KEYS = st.none() | st.booleans() | st.integers() | st.text(max_size=5) | st.binary(max_size=5)
PLAIN = st.recursive(
    KEYS | st.floats(allow_nan=False) | st.sets(KEYS, max_size=3) | st.frozensets(KEYS, max_size=3),
    lambda inner: (
        st.lists(inner, max_size=3) | st.tuples(inner, inner) | st.dictionaries(KEYS, inner, max_size=3)
    ),
    max_leaves=8,
)
DTYPES = (
    arrays.floating_dtypes()
    | arrays.integer_dtypes()
    | arrays.boolean_dtypes()
    | arrays.unicode_string_dtypes()
)


class Reduces:
    def __init__(self, *reduced):
        self.reduced = reduced

    def __reduce__(self):
        return self.reduced


def load(content, **options):
    return load_pickle(
        content if isinstance(content, bytes) else pickle.dumps(content), source="f.pkl", **options
    )


@given(PLAIN, PROTOCOLS)
def test_plain_values_round_trip(value, protocol):
    assert load(pickle.dumps(value, protocol)) == value


@given(arrays.arrays(DTYPES, arrays.array_shapes(min_dims=0, min_side=0)), PROTOCOLS, st.booleans())
def test_arrays_round_trip_in_any_byte_order_and_layout(array, protocol, transposed):
    array = array.T if transposed else array
    first, second = load(pickle.dumps([array, array], protocol))
    np.testing.assert_array_equal(first, array)
    assert first.shape == array.shape and first is second


@pytest.mark.parametrize("core", [b"numpy.core", b"numpy._core"])
def test_both_generations_of_numpy(core):
    data = pickle.dumps([np.arange(3), np.float32(1.5)], 2).replace(b"numpy._core", core)
    array, scalar = load(data)
    assert array.tolist() == [0, 1, 2] and scalar == 1.5


@given(st.data())
def test_damaged_pickles_give_a_value_or_a_format_error(data):
    original = pickle.dumps(collections.OrderedDict(a=np.eye(2), b={1: (2.0, "c")}), data.draw(PROTOCOLS))
    position = data.draw(st.integers(0, len(original) - 1))
    with pytest.raises(FormatError, match=r"f\.pkl"):
        load(original[:position])
    try:
        load(original[:position] + data.draw(st.binary(min_size=1, max_size=3)) + original[position + 1 :])
    except FormatError as error:
        assert "f.pkl" in str(error)


@pytest.mark.parametrize("keep_unknown", [False, True])
def test_code_is_refused_by_name_and_never_runs(keep_unknown, tmp_path):
    with pytest.raises(FormatError, match=r"f\.pkl was refused.*mkdir"):
        load({"weights": Payload(tmp_path / "ran")}, keep_unknown=keep_unknown)
    assert not (tmp_path / "ran").exists()


def test_unknown_names_can_be_kept_as_data(tmp_path):
    nested = Reduces(pickle.loads, (pickle.dumps(Payload(tmp_path / "ran")),), {"size": 3})
    kept = load(nested, keep_unknown=True)
    assert isinstance(kept, Inert) and (kept.short_name, kept.attributes) == ("loads", {"size": 3})
    assert not (tmp_path / "ran").exists()


def test_stand_ins_are_called_in_place_of_the_real_thing():
    assert load(Reduces(divmod, (7, 2)), extra={("builtins", "divmod"): max}) == 7


RECONSTRUCT = np.zeros(1).__reduce__()[:2]
POINTER_FLAGS = Reduces(np.dtype, ("i8", False, True), (3, "<", None, None, None, -1, -1, 63))
SUBARRAY = Reduces(np.dtype, ("i8", False, True), (3, "<", (np.dtype("i8"), (9,)), None, None, -1, -1, 0))
BIG = list(range(20_000))


def shared(make, levels):
    value = ()
    for _ in range(levels):
        value = make((value, value))
    return value


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        pytest.param(np.array([{}]), "array of objects", id="object array"),
        pytest.param(np.zeros(1, "i4,f4"), "objects or records", id="record array"),
        pytest.param(SUBARRAY, "not a plain number", id="dtype state"),
        pytest.param(Reduces(np.ndarray, ((10**6, 10**6),)), "without giving its data", id="bare shape"),
        pytest.param(
            Reduces(*RECONSTRUCT, (1, (10**9, 10**9), np.dtype("f8"), False, b"")),
            "does not fit",
            id="huge shape",
        ),
        pytest.param(Reduces(bytes, (10**12,)), "damaged", id="huge bytes"),
        pytest.param(b"\x80\x05\x96" + struct.pack("<Q", 2**50), "cut short", id="huge bytearray"),
        pytest.param(b"\x80\x02)" + b"\x85" * 200 + b".", "nested", id="deep value"),
        pytest.param(b"\x80\x02})" + b"\x85" * 200_000 + b"Ns.", "nested", id="deep key"),
        pytest.param(b"\x80\x02]q\x00h\x00a.", "contains itself", id="cycle"),
        pytest.param(shared(list, 50), "many times its own size", id="shared lists"),
        pytest.param(Reduces(set, ([shared(tuple, 50)],)), "nested", id="shared key"),
        pytest.param(
            [Reduces(list, (BIG,)) for _ in range(500)], "many times its own size", id="repeated copies"
        ),
        pytest.param(
            b"\x80\x02cnumpy\ndtype\n}X\x01\x00\x00\x00aNsb.", "alter a class", id="state for a function"
        ),
        pytest.param(slice(slice(1)), "damaged", id="nested slices"),
        pytest.param(b"\x80\x02\x82\x01.", "damaged", id="extension code"),
    ],
)
def test_crafted_pickles_are_refused(content, complaint):
    with pytest.raises(FormatError, match=complaint):
        load(content)


def test_limits_hold_inside_inert_objects_too():
    with pytest.raises(FormatError, match="many times its own size"):
        load(Reduces(pickle.loads, (), {"n": shared(list, 50)}), keep_unknown=True)


def test_a_dtype_cannot_be_told_that_it_holds_pointers():
    array = load(Reduces(*RECONSTRUCT, (1, (1,), POINTER_FLAGS, False, b"A" * 8)))
    assert not array.dtype.hasobject and array[0] == 0x4141414141414141
