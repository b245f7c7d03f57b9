"""`seal`: one pass over every unsealed event."""

from collections import Counter

import msgspec

from reeflog.base.settings import Settings
from reeflog.journal import status
from reeflog.messages.seal import Checked, Seal
from reeflog.pipeline.once import Once
from reeflog.pipeline.seal.plan import SealPlanner
from reeflog.pipeline.seal.work import JOBS
from reeflog.solana.failures import RpcError


class SealPass(msgspec.Struct):
    complete: bool
    error_detail: str | None
    asked: int
    batches: int
    finalized: int = 0
    confirmed: int = 0
    error: int = 0
    missing: int = 0
    undecided: int = 0


class SealReport(msgspec.Struct):
    """The journal's counts after the pass, and what the pass did."""

    events: int
    confirmed: int
    finalized: int
    error: int
    missing: int
    reverted: int
    unsealed: int
    seal_pass: SealPass


def seal(settings: Settings) -> SealReport:
    readings: dict[int, str] = {}
    batches, error = 0, None
    with Once(settings, "seal") as once:
        try:
            unsealed = status.counts(once.db)["unsealed"]
            for done in once.run([SealPlanner(once.context)], JOBS) if unsealed else ():
                task = done.planned.task
                assert isinstance(task, Seal)
                batches += task.claims[0].seq not in readings
                readings |= _readings(task, done.outcome.result)
        except RpcError as failure:
            error = str(failure)
        counts = status.counts(once.db)
    tally = Counter(readings.values())
    if tally["undecided"] and not error:
        error = (
            f"{tally['undecided']} events are undecided: the node is behind, has pruned them "
            "or disagrees; try another --rpc, or run `reeflog reorg check`"
        )
    done_pass = SealPass(error is None, error, len(readings), batches, **tally)
    return msgspec.convert({**counts, "seal_pass": done_pass}, SealReport)


def _readings(task: Seal, checked: object) -> dict[int, str]:
    readings = {claim.seq: "undecided" for claim in task.claims}
    if isinstance(checked, Checked):
        failed = {claim.seq for claim in task.claims if claim.err}
        readings |= {seq: "error" if seq in failed else "finalized" for seq in checked.finalized}
        readings |= dict.fromkeys(checked.confirmed, "confirmed")
        readings |= dict.fromkeys(checked.denied, "missing")
    return readings
