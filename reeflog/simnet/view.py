"""What one node knows of the chain at the moment of one call."""

from dataclasses import dataclass

from reeflog.simnet import keys
from reeflog.simnet.chain import Chain, slot_of
from reeflog.simnet.faults import Faults
from reeflog.simnet.jsonrpc import CallError, Config, require_key
from reeflog.simnet.tx import Json, Tx


@dataclass
class View:
    chain: Chain
    faults: Faults
    lag_slots: int

    @property
    def confirmed(self) -> int:
        return max(self.chain.slot - self.lag_slots, 0)

    @property
    def finalized(self) -> int:
        return max(self.chain.finalized_slot - self.lag_slots, 0)

    @property
    def indexed(self) -> int:
        """The last slot that the index writer has finished."""
        lag_slots = self.faults.index_lag_slots
        return self.finalized - lag_slots if lag_slots else self.confirmed

    @property
    def version(self) -> str:
        return "3.1.0" if self.faults.old_dialect else "4.4.0"

    def in_context(self, slot: int, value: list[Json] | list[Json | None]) -> Json:
        return {"context": {"apiVersion": self.version, "slot": slot}, "value": value}

    def tip(self, config: Config) -> int:
        return self.confirmed if config.commitment in ("processed", "confirmed") else self.finalized

    def history_tip(self, config: Config) -> int:
        if config.commitment == "processed":
            raise CallError(-32602, "Method does not support commitment below `confirmed`")
        return self.tip(config)

    def reached(self, tip: int, config: Config) -> int:
        ignores = self.faults.ignores_min_context_slot or self.faults.old_faithful
        if tip < (config.min_context_slot or 0) and not ignores:
            raise CallError(-32016, data={"contextSlot": tip})
        return tip

    def keeps(self, slot: int) -> bool:
        return slot >= self.faults.first_available_slot and not self.faults.is_lost(slot)

    def has_block(self, slot: int) -> bool:
        return self.chain.has_block(slot) and self.keeps(slot)

    def find(self, signature: str, tip: int) -> Tx | None:
        """The latest record of a signature that the node has."""
        records = self.chain.records(signature)
        if not records:
            require_key(signature, keys.SIGNATURE_BYTES)
        return next(
            (tx for tx in reversed(records) if slot_of(tx) <= tip and self.keeps(slot_of(tx))), None
        )

    def level(self, tx: Tx) -> str:
        return "finalized" if slot_of(tx) <= self.finalized else "confirmed"

    def whereabouts(self, tx: Tx) -> Json:
        fields = tx.whereabouts()
        if self.faults.old_dialect:
            del fields["transactionIndex"]
        return fields
