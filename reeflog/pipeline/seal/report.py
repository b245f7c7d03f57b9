"""`seal`: one pass over every unsealed event."""

from collections import Counter
from typing import Any

from reeflog.base.settings import Settings
from reeflog.journal import debts, status
from reeflog.messages.seal import STATUSES_MAX, Checked, Claim, Seal
from reeflog.pipeline.session import Session
from reeflog.solana.failures import RpcError

SEAL_COUNTS = ("events", "confirmed", "finalized", "error", "missing", "reverted", "unsealed")
PASS_COUNTS = ("asked", "finalized", "confirmed", "error", "missing", "undecided", "batches")


def seal(db_path: str, settings: Settings) -> dict[str, Any]:
    with Session(db_path, settings, "seal") as session:
        done: Counter[str] = Counter()
        through_seq, after, error = session.db.counter("seq"), (-1, 0), None
        while claims := debts.unsealed(session.db, after, through_seq, STATUSES_MAX):
            after = (claims[-1].slot, claims[-1].seq)
            done.update(asked=len(claims), batches=1)
            try:
                checked = check_statuses(session, claims, lookups=len(claims))
            except RpcError as failure:
                done["undecided"] += len(claims)
                error = str(failure)
                break
            failed = {claim.seq for claim in claims if claim.err}.intersection(checked.finalized)
            done.update(
                finalized=len(checked.finalized) - len(failed),
                error=len(failed),
                confirmed=len(checked.confirmed),
                missing=len(checked.denied),
                undecided=len(checked.undecided) + len(checked.doubted),
            )
        if done["undecided"] and not error:
            error = (
                f"{done['undecided']} events are undecided: the node is behind, has pruned them "
                "or disagrees; try another --rpc, or run `reeflog reorg check`"
            )
        counts = status.counts(session.db)
    return {
        **{name: counts[name] for name in SEAL_COUNTS},
        "seal_pass": {
            **{name: done[name] for name in PASS_COUNTS},
            "complete": error is None,
            "error_detail": error,
        },
    }


def check_statuses(session: Session, claims: list[Claim], lookups: int) -> Checked:
    """Ask about a batch, and commit the answer. Look-ups are budgeted only if any is needed."""
    checked = _ask(session, claims, 0)
    unsealed = {claim.seq: claim for claim in claims if not claim.sealed}
    for seq in [seq for seq in checked.doubted if seq in unsealed][:lookups]:
        closer = _ask(session, [unsealed[seq]], 1)
        checked.doubted.remove(seq)
        for reading in Checked.__struct_fields__:
            getattr(checked, reading).extend(getattr(closer, reading))
    session.commit(checked)
    return checked


def _ask(session: Session, claims: list[Claim], lookups: int) -> Checked:
    endpoints = session.connect()
    pruned = endpoints.lacking(min(claim.slot for claim in claims))
    task = Seal(claims, lookups, endpoints.best(pruned)[0].first_kept)
    checked = session.run(task, avoid=pruned).result
    assert isinstance(checked, Checked)
    return checked
