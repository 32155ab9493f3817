"""One word as its fields and its leftover bits, on a layout that is written out here."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import register_db
from decoders.words import BitRange, Word, decode_word
from register_db import Layout
from register_db.model.definitions import Field, Place

PLACES = {"low": (0, 0, 4), "across": (0, 6, 4), "wide": (4, 8, 48), "last": (12, 0, 8)}


@pytest.fixture(scope="module")
def layout():
    chip = register_db.load("@shipped").chip("t8103")
    fields = [Field(name, "toy", "", (Place(chip.keys, *place, "reported"),)) for name, place in PLACES.items()]
    return Layout("toy", chip, fields, [], [])


def named(word):
    return {placed.name: value for placed, value in word.values}


def test_a_word_has_its_fields_and_what_is_left(layout):
    word = decode_word(layout, 0, 0x0005_02E3)
    assert (named(word), word.named, word.unknown) == ({"low": 3, "across": 0b1011}, 0x3CF, 0x5_0020)
    assert [(str(bits), bits.raw(word.value)) for bits in word.unknown_ranges()] == [
        ("toy+0x0[5]", 1),
        ("toy+0x0[18:16]", 5),
    ]


def test_a_field_that_is_cut_has_no_value_but_its_bits_are_not_unknown(layout):
    word = decode_word(layout, 1, 0xFF, 1)
    assert (named(word), word.unknown) == ({}, 0xFC)


def test_a_word_may_start_inside_a_fields_own_word(layout):
    word = decode_word(layout, 5, 0xAB00_1122_3344_5566, 8)
    assert (named(word), word.unknown) == ({"wide": 0x1122_3344_5566, "last": 0xAB}, 0)


def test_a_whole_message_is_one_word(layout):
    data = bytes.fromhex("07000000 00665544 33221100 2a80")
    word = decode_word(layout, 0, int.from_bytes(data, "little"), len(data))
    assert named(word) == {"low": 7, "across": 0, "wide": 0x1122_3344_5566, "last": 42}
    assert list(word.unknown_ranges()) == [BitRange("toy", 0, 111, 1)]


def test_plain_data_has_no_unknown_bits():
    assert list(Word(0xFF).unknown_ranges()) == []


@given(st.integers(0, 14), st.binary(min_size=1, max_size=16))
def test_each_set_bit_is_in_a_field_or_in_one_unknown_range(layout, addr, data):
    word = decode_word(layout, addr, int.from_bytes(data, "little"), len(data))
    taken = {8 * (at - addr) + lsb + bit for at, lsb, width in PLACES.values() for bit in range(width)}
    left = sum(word.value & 1 << bit for bit in range(8 * len(data)) if bit not in taken)
    assert sum(bits.raw(word.value) << bits.lsb for bits in word.unknown_ranges()) == word.unknown == left
