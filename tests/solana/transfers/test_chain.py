"""A slot's balances chain up in any order, and only if none is missing."""

from itertools import pairwise, permutations

import pytest

from reeflog.solana.transfers.chain import Link, Statement, ends_of, follows, statement_of


def links(*balances):
    return [Link(*pair) for pair in pairwise(balances)]


@pytest.mark.parametrize("balances", [(0, 5, 5, 9), (3, 0, 3, 0, 7), (4, 9, 2, 4)])
def test_order_within_a_slot_does_not_matter(balances):
    earlier, later = ends_of(links(1, balances[0])), ends_of(links(balances[-1], 100))
    for order in permutations(links(*balances)):
        ends = ends_of(order)
        assert follows(earlier, ends) and follows(ends, later) and not ends.is_broken
        assert not follows(ends, ends_of(links(77, 78)))


def test_a_missing_link_breaks_its_slot():
    assert ends_of([Link(0, 5), Link(6, 9)]).is_broken


def test_a_balance_that_an_old_envelope_lacks_fits_anything():
    unknown = ends_of([Link(None, 5), Link(8, 9)])
    assert not unknown.is_broken
    assert follows(ends_of(links(1, 2)), unknown) and follows(unknown, ends_of(links(3, 4)))
    assert statement_of([(1, [Link(None, 5)]), (2, links(5, 6))]) == Statement(1, 2, None, None, 6)


def test_a_slot_that_ends_as_it_began_takes_its_balance_from_its_neighbours():
    there_and_back = [Link(9, 4), Link(4, 9)]
    assert statement_of([(1, links(0, 4)), (2, there_and_back)]) == Statement(1, 2, 0, 4, 4)
    assert statement_of([(1, there_and_back), (2, links(4, 6))]) == Statement(1, 2, 4, 2, 6)
    assert statement_of([]) is None
