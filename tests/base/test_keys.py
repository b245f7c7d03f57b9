"""A signature is exactly 64 bytes of base58, however that is checked."""

import based58
import pytest

from reeflog.base.keys import NULL_SIGNATURE, is_signature

DIGITS = "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz"


@pytest.mark.parametrize("length", [86, 87, 88, 89])
def test_the_lowest_and_highest_text_of_each_first_digit_is_judged_as_it_decodes(length):
    for text in (first + rest * (length - 1) for first in DIGITS for rest in "1z"):
        assert is_signature(text) == (len(based58.b58decode(text.encode())) == 64), text


@pytest.mark.parametrize("stray", "0OIl \n\N{ARABIC-INDIC DIGIT THREE}")
def test_a_character_outside_the_alphabet_is_refused(stray):
    assert is_signature("3" * 87)
    assert not is_signature("3" * 87 + stray)
    assert not is_signature("3" * 88 + stray)


def test_the_signature_of_a_simulation_is_refused():
    assert not is_signature(NULL_SIGNATURE)
