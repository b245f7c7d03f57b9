import pytest

from reeflog.base.errors import Refused
from reeflog.simnet import PROGRAM, Chain, Ticker, Traffic, address
from tests.simnet.support import land
from tests.support.waiting import until


def listen(chain):
    heard = []
    chain.subscribe(lambda slot, txs: heard.extend((slot, tx.signature, tx.err) for tx in txs))
    return heard


def test_a_seed_gives_one_history():
    def play(seed):
        chain = Chain(seed, finality_lag=4)
        heard = listen(chain)
        ticker = Ticker(chain, Traffic(seed), per_slot=0.7, fork_rate=0.1, phantom_rate=0.2)
        for _ in range(60):
            ticker.tick()
        blocks = [slot for slot in range(chain.slot) if chain.has_block(slot)]
        return heard, blocks, [tx.result() for tx in chain.truth(PROGRAM)]

    assert play(1) == play(1)
    assert all(one != other for one, other in zip(play(1), play(2), strict=True))


@pytest.mark.parametrize("lag", [0, 32])
def test_truth_holds_a_transaction_once_it_is_finalized(lag, traffic):
    chain = Chain(finality_lag=lag)
    tx = chain.submit(traffic.make())
    assert tx.slot is None
    for _ in range(lag + 1):
        assert chain.truth(PROGRAM) == []
        chain.advance()
    assert chain.truth(PROGRAM) == [tx]
    assert tx.slot == chain.finalized_slot == chain.slot - lag


def test_truth_merges_addresses_in_chain_order(chain, traffic):
    a, b = address("a"), address("b")
    first = [chain.submit(traffic.make(*each)) for each in ([b], [a, b], [PROGRAM], [a])]
    chain.advance()
    last = chain.submit(traffic.make(b, via_lookup=True))
    chain.finalize()
    assert chain.truth(a, b) == [first[0], first[1], first[3], last]
    assert chain.truth(a, b, since_slot=last.slot) == [last]
    assert chain.finalized_slot == last.slot + 8


def test_slots_are_skipped_but_never_one_with_transactions(traffic):
    chain = Chain(skip_rate=0.5)
    assert all(chain.has_block(tx.slot) for tx in land(chain, traffic, blocks=30))
    assert 400 < sum(map(chain.has_block, range(1000))) < 600


def test_a_jump_does_not_visit_every_slot(chain):
    slots = []
    chain.subscribe(lambda slot, _: slots.append(slot))
    chain.advance(10**12)
    assert chain.slot == 1000 + 10**12
    assert 0 < len(slots) <= 64
    [filler] = chain.block(slots[0])
    assert chain.find(filler.signature).slot == slots[0]


def test_what_is_notified(chain, traffic):
    heard = listen(chain)
    loud = chain.submit(traffic.make())
    quiet = chain.submit(traffic.make(err="AccountInUse"), notify=False)
    unexecuted = chain.submit(traffic.make(executed=False))
    ghost = traffic.make()
    chain.phantom(ghost)
    chain.phantom(quiet, err=None)
    chain.finalize()
    chain.phantom(loud, slot=7)
    assert heard == [
        (1000, ghost.signature, None),
        (1001, quiet.signature, None),
        (1001, loud.signature, None),
        (7, loud.signature, None),
    ]
    assert chain.truth(PROGRAM) == [loud, quiet, unexecuted]
    assert (loud.slot, quiet.err) == (1001, "AccountInUse")


def test_a_fork_moves_some_transactions_and_drops_the_rest(chain, traffic, txs):
    doomed = land(chain, traffic, blocks=20)
    slots = [tx.slot for tx in doomed]
    assert chain.truth(PROGRAM) == txs
    heard = listen(chain)
    assert chain.fork() == doomed
    chain.finalize()
    moved = [tx for tx in doomed if tx.slot]
    assert 0 < len(moved) < len(doomed)
    assert chain.truth(PROGRAM) == txs + moved
    assert heard == [(slots[-1] + 1, tx.signature, None) for tx in moved]
    assert not any(map(chain.has_block, slots))
    assert chain.parent(slots[-1] + 1) < slots[0]


def test_a_roll_back_undoes_finalized_blocks_and_reuses_their_slots(chain, traffic, txs):
    chain.fork()
    tip = chain.slot
    assert chain.truth(PROGRAM) == txs
    assert chain.roll_back(1002) == txs[6:]
    assert chain.slot == chain.finalized_slot == 1002
    assert chain.find(txs[6].signature) is None
    new = land(chain, traffic, blocks=20)
    assert all(chain.has_block(tx.slot) for tx in new)
    chain.finalize()
    assert chain.truth(PROGRAM) == txs[:6] + new
    assert new[0].slot == 1003
    assert chain.finalized_slot > tip


def test_a_signature_lands_once(chain, txs):
    with pytest.raises(Refused, match="own seed"):
        chain.submit(Traffic().make())


def test_a_ticker_keeps_a_fractional_rate(chain, traffic):
    ticker = Ticker(chain, traffic, per_slot=0.25)
    for _ in range(40):
        ticker.tick()
    chain.finalize()
    assert len(chain.truth(PROGRAM)) == 10


def test_a_quiet_chain_still_advances(chain, traffic):
    with Ticker(chain, traffic, slot_s=0.001, per_slot=0) as ticker:
        until(lambda: chain.finalized_slot > 1005)
        assert chain.truth() == []
        ticker.per_slot = 1
        until(chain.truth)
