"""`reorg check`: ask about the newest events, then try every suspect."""

from collections import Counter
from typing import Any

import msgspec

from reeflog.base.settings import Settings
from reeflog.journal import debts, status
from reeflog.journal.database import Database
from reeflog.messages.base import RetryNow
from reeflog.messages.reorg import Examine, Falls, Judged, Stands, Undecided
from reeflog.messages.seal import Checked, Claim
from reeflog.pipeline.once import SAMPLE_SIZE, Done, Once
from reeflog.pipeline.reorg.plan import BlockPlanner, ReviewPlanner, SuspectPlanner
from reeflog.pipeline.reorg.work import JOBS
from reeflog.solana.failures import Reason, RpcError


class ReorgReport(msgspec.Struct):
    complete: bool
    error: str | None
    considered: int
    more: bool
    intact: int = 0
    reverted: int = 0
    invalid: int = 0
    incomplete: int = 0
    reverted_sample: list[str] = []


def check(settings: Settings, limit: int) -> ReorgReport:
    errors: list[str] = []
    with Once(settings, "reorg check") as once:
        candidates = _candidates(once.db, min(limit, debts.FOREVER - 1) + 1)
        fates = {claim.seq: "incomplete" for claim in candidates[:limit]}
        review = ReviewPlanner(once.context, candidates[:limit])
        trial = SuspectPlanner(once.context, limit)
        try:
            if fates:
                once.commit(RetryNow())
                for done in once.run([review, BlockPlanner(once.context), trial], JOBS):
                    result = done.outcome.result
                    for each in result.verdicts if isinstance(result, Judged) else [result]:
                        _note(done, each, fates, errors)
        except RpcError as failure:
            errors.insert(0, str(failure))
        suspects = status.counts(once.db)["suspects"]
    tally = Counter(fates.values())
    if tally["incomplete"]:
        errors.append(f"the node is behind {tally['incomplete']} events, or has pruned them")
    if suspects:
        errors.append(f"{suspects} suspects are still to be tried; run it again")
    error = errors[0] if errors else None
    report = ReorgReport(
        error is None, error, len(fates), len(candidates) > limit, **dict[str, Any](tally)
    )
    reverted = [claim.signature for claim in candidates if fates.get(claim.seq) == "reverted"]
    report.reverted_sample = reverted[:SAMPLE_SIZE]
    return report


def _candidates(db: Database, limit: int) -> list[Claim]:
    """Suspects, then the unsealed from the oldest, then the sealed from the newest."""
    claims = [
        *debts.suspects(db, debts.FOREVER, limit),
        *debts.unsealed(db, (-1, 0), debts.FOREVER, limit),
        *debts.newest_sealed(db, 0, limit),
    ]
    return list({claim.seq: claim for claim in claims}.values())[:limit]


def _note(done: Done, result: object, fates: dict[int, str], errors: list[str]) -> None:
    task, failure = done.planned.task, done.outcome.failure
    match result:
        case Checked(finalized, confirmed):
            fates |= dict.fromkeys(finalized + confirmed, "intact")
        case Stands(seq):
            fates[seq] = "intact"
        case Falls(seq):
            fates[seq] = "reverted"
        case Undecided(seq, detail):
            fates[seq] = "incomplete"
            errors.append(f"seq {seq} is undecided: {detail}")
        case None if isinstance(task, Examine) and failure:
            is_invalid = failure.reason == Reason.INVALID_KEY
            fates[task.claim.seq] = "invalid" if is_invalid else "incomplete"
