"""The passing of time: a thread that feeds a chain and advances it."""

import random
import threading
import time
from itertools import islice
from typing import Protocol, Self

from reeflog.simnet import keys
from reeflog.simnet.chain import Chain
from reeflog.simnet.tx import Tx


class Source(Protocol):
    def next(self) -> Tx | None: ...


class Ticker:
    """Advances one slot each `slot_s` inside a `with` block. Its rates may change as it runs.

    `per_slot` is in transactions; `fork_rate` and `phantom_rate` are chances for each slot.
    """

    def __init__(
        self,
        chain: Chain,
        traffic: Source,
        slot_s: float = 0.05,
        per_slot: float = 2.0,
        fork_rate: float = 0,
        phantom_rate: float = 0,
    ) -> None:
        self.chain = chain
        self.traffic = traffic
        self.slot_s = slot_s
        self.per_slot = per_slot
        self.fork_rate = fork_rate
        self.phantom_rate = phantom_rate
        self.exhausted = False  # The traffic has run out, and all of it is in blocks.
        self._due = 0.0
        self._random = random.Random(f"ticker {chain.seed}")
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, name="simnet-ticker", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join()

    def tick(self) -> None:
        """Play one slot. Call it yourself to run without the thread."""
        chain, luck = self.chain, self._random.random
        with chain.lock:
            count, self._due = divmod(self._due + self.per_slot, 1)
            txs = list(islice(iter(self.traffic.next, None), int(count)))
            if luck() < self.fork_rate:
                chain.fork()
            for tx in txs:
                chain.submit(tx)
            chain.advance()
            if txs and luck() < self.phantom_rate:
                model = txs[-1]
                chain.phantom(Tx(keys.signature(f"phantom {model.signature}"), model.content))
            self.exhausted |= len(txs) < count

    def _run(self) -> None:
        next_at = time.monotonic() + self.slot_s
        while not self._stop.wait(next_at - time.monotonic()):
            self.tick()
            # After a slow slot, do not rush to catch up, and leave the lock free for a moment.
            next_at = max(next_at + self.slot_s, time.monotonic() + self.slot_s / 10)
