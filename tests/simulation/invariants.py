"""What must hold in every world, judged against the chain's own record."""

import json
from collections import defaultdict

from reeflog.base.eventlog import TERMINAL


class Referee:
    """An observer of the event log, which also reads the journal after each step."""

    def __init__(self, world):
        self.log = defaultdict(list)
        self.overlooked = set()  # Slots that a listing silently left out, so their events are late.
        self.rolled_back = False  # The watermark may go down, and settled events may fall.
        self.may_lack_payloads = False
        self._world = world
        self._in_flight = set()
        self._breaches = []
        self._checked_through = -1
        self._retractions_checked = 0
        self._owners = {}  # By the id of a transaction's content, which is kept beside them.

    def __call__(self, name, fields):
        self.log[name].append(fields)
        if name == "task.dispatched":
            self._in_flight.add(fields["id"])
        elif name in TERMINAL and fields["id"] in self._in_flight:
            self._in_flight.remove(fields["id"])
        elif name in TERMINAL:
            self._breaches.append(f"a task ended twice: {fields}")
        elif name == "daemon.started":
            self._in_flight.clear()
        elif name == "daemon.stopped" and self._in_flight:
            self._breaches.append(f"tasks never ended: {self._in_flight}")
        elif name == "loop.crashed":
            self._breaches.append(f"a loop crashed: {fields}")

    def after_step(self):
        world = self._world
        assert not self._breaches, self._breaches
        assert world.engine.counter.in_flight == len(self._in_flight), "the drain counter is off"
        staged = {each.sent.token for each in world.engine.staged}
        assert world.engine.dispatcher.sent.keys() | staged == self._in_flight, (
            "a task ended unannounced"
        )
        retractions = self.log["event.retracted"]
        for retraction in retractions[self._retractions_checked :]:
            self._check_retraction(retraction)
        self._retractions_checked = len(retractions)
        watermark = world.watermark
        if watermark is not None and watermark != self._checked_through and not self.rolled_back:
            self._check_watermark(watermark)

    def at_rest(self):
        world = self._world
        truth = self.truth()
        origin = world.db.fact("origin_slot")
        events = world.rows()
        assert [row["seq"] for row in events] == list(range(1, world.db.counter("seq") + 1))
        standing = [row for row in events if row["seal"] != "reverted"]
        assert len({row["signature"] for row in standing}) == len(standing), "a signature twice"
        for row in standing:
            self._check_content(row)
        # An address's events from before it was added, or after it was removed, are a bonus.
        promised = {tx.signature for tx in truth}
        held = {row["signature"] for row in standing if row["slot"] >= origin}
        assert promised <= held, f"missing: {promised - held}"
        named = {row["signature"]: row["addresses"] for row in standing}
        for address, tx in self._promises():
            assert address in named[tx.signature], f"{tx} does not name {address}"
        self._check_settled(world.rows("settled"), held, promised)

        retractions = world.rows("reorgs")
        reverted = [row for row in events if row["seal"] == "reverted"]
        assert sorted(row["seq"] for row in retractions) == [row["seq"] for row in reverted]
        if not self.rolled_back:
            assert not any(map(self._is_real, reverted)), "a real event was retracted"
            assert all(row["reason"] != "rollback" for row in retractions), retractions
            assert world.db.counter("position") == len(held), "a settled event was retracted"
        counts = world.status()
        assert (counts["events"], counts["reverted"]) == (len(events), len(reverted)), counts
        assert counts["finalized"] + counts["error"] == len(standing), counts

    def truth(self, since_slot=0):
        """The finalized transactions of each watched address, from that address's origin."""
        return {tx for _, tx in self._promises(since_slot)}

    def _promises(self, since_slot=0):
        chain = self._world.chain
        for address, origin, wallet_origin in self._world.db.rows(
            """SELECT address, origin_slot,
                   iif(wallet AND mints IS NULL, coalesce(wallet_slot, origin_slot), NULL)
               FROM addresses"""
        ):
            for tx in chain.truth(address, since_slot=max(origin, since_slot)):
                yield address, tx
            if wallet_origin is not None:
                every = chain.truth(since_slot=max(wallet_origin, since_slot))
                yield from ((address, tx) for tx in every if address in self._owners_in(tx))

    def _owners_in(self, tx):
        if id(tx.content) not in self._owners:
            meta = tx.result()["meta"] or {}
            sides = (meta.get(side) or () for side in ("preTokenBalances", "postTokenBalances"))
            owners = {balance.get("owner") for side in sides for balance in side}
            self._owners[id(tx.content)] = (owners, tx.content)
        return self._owners[id(tx.content)][0]

    def _is_real(self, row):
        tx = self._world.chain.find(row["signature"])
        return tx and (tx.slot, tx.err) == (row["slot"], json.loads(row["err"] or "null"))

    def _check_retraction(self, retraction):
        err = self._world.db.value("SELECT err FROM events WHERE seq = ?", retraction["seq"])
        assert not self._is_real({**retraction, "err": err}), f"a real event fell: {retraction}"

    def _check_watermark(self, watermark):
        """What was below it before is still there, since no real event has been retracted."""
        db, chain = self._world.db, self._world.chain
        assert watermark > self._checked_through, "the watermark went back"
        ceiling = max(chain.finalized_slot, db.fact("origin_slot") - 1)
        assert watermark <= ceiling, "the watermark is above the finalized tip"
        rows = db.rows(
            "SELECT signature, slot, err FROM events WHERE slot > ? AND position > 0",
            self._checked_through,
        )
        settled = {(signature, slot): json.loads(err or "null") for signature, slot, err in rows}
        for tx in self.truth(since_slot=self._checked_through + 1):
            if tx.slot <= watermark and tx.slot not in self.overlooked:
                found = settled.get((tx.signature, tx.slot), "missing")
                assert found == tx.err, f"{tx} is missing below the watermark, {watermark}"
        self._checked_through = watermark

    def _check_content(self, row):
        assert self._is_real(row), f"not on the chain: {row}"
        tx = self._world.chain.find(row["signature"])
        assert row["seal"] == ("finalized" if tx.err is None else "error"), row
        accounts = self._world.db.rows("SELECT account, wallet FROM token_accounts")
        holders = (wallet for account, wallet in accounts if account in tx.keys)
        assert set(row["addresses"]) <= {*tx.keys, *self._owners_in(tx), *holders}, row
        if row["payload_state"] == "held":
            assert row["logs"] == tx.logs, row
        else:
            assert self.may_lack_payloads, row

    def _check_settled(self, settled, held, promised):
        assert sorted(row["signature"] for row in settled) == sorted(held), "settled ≠ standing"
        late = {row["slot"] for row in settled if row["late"] and row["signature"] in promised}
        assert late <= self.overlooked or self.rolled_back, f"late for no reason: {late}"
        find = self._world.chain.find
        on_time = [row["signature"] for row in settled if not row["late"]]
        if self.rolled_back:  # Blocks that are read again show what is older than its address.
            on_time = [signature for signature in on_time if signature in promised]
        places = [find(signature).place for signature in on_time]
        assert places == sorted(places), "the settled channel is out of chain order"
