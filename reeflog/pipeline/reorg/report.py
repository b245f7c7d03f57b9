"""`reorg check`: ask about the newest events, then try every suspect."""

from typing import Any

from reeflog.base.settings import Settings
from reeflog.journal import debts
from reeflog.messages.reorg import Examine, Falls, Stands, Undecided
from reeflog.messages.seal import STATUSES_MAX, Claim
from reeflog.pipeline.seal.report import check_statuses
from reeflog.pipeline.session import TRIES_PER_ENDPOINT, Session
from reeflog.solana.failures import Reason, RpcError

RESULTS = ("intact", "reverted", "invalid", "incomplete")


def check(db_path: str, settings: Settings, limit: int) -> dict[str, Any]:
    with Session(db_path, settings, "reorg check") as session:
        trial = _Trial(session)
        candidates = _candidates(session, min(limit, debts.FOREVER - 1) + 1)
        trial.results = dict.fromkeys((claim.seq for claim in candidates[:limit]), "incomplete")
        try:
            trial.review(candidates[:limit])
            trial.examine_suspects(limit)
        except RpcError as failure:
            trial.error = str(failure)
        unexamined = session.db.value("SELECT count(*) FROM suspects")
    counts = {name: list(trial.results.values()).count(name) for name in RESULTS}
    error = trial.error
    if error is None and counts["incomplete"]:
        error = f"the node is behind {counts['incomplete']} events, or has pruned them"
    elif error is None and unexamined:
        error = f"{unexamined} suspects are still to be tried; run it again"
    return {
        **counts,
        "considered": len(trial.results),
        "more": len(candidates) > limit,
        "complete": error is None,
        "error": error,
    }


def _candidates(session: Session, limit: int) -> list[Claim]:
    """Suspects, then the unsealed from the oldest, then the sealed from the newest."""
    db = session.db
    claims = [
        *debts.suspects(db, debts.FOREVER, limit),
        *debts.unsealed(db, (-1, 0), debts.FOREVER, limit),
        *debts.newest_sealed(db, 0, limit),
    ]
    return list({claim.seq: claim for claim in claims}.values())[:limit]


class _Trial:
    def __init__(self, session: Session) -> None:
        self.results: dict[int, str] = {}
        self.error: str | None = None
        self._session = session
        self._examined: set[int] = set()

    def review(self, claims: list[Claim]) -> None:
        for start in range(0, len(claims), STATUSES_MAX):
            checked = check_statuses(self._session, claims[start : start + STATUSES_MAX], 0)
            self.results.update(dict.fromkeys(checked.finalized + checked.confirmed, "intact"))

    def examine_suspects(self, limit: int) -> None:
        """A rollback names a new suspect with each verdict, so the list is read again."""
        while len(self._examined) < limit:
            suspects = debts.suspects(self._session.db, debts.FOREVER, limit)
            untried = [claim for claim in suspects if claim.seq not in self._examined]
            if not untried:
                return
            for claim in untried[: limit - len(self._examined)]:
                self._examined.add(claim.seq)
                self.results[claim.seq] = "incomplete"
                self._examine(claim)

    def _examine(self, claim: Claim) -> None:
        session = self._session
        task = Examine(claim, debts.addresses_for(session.db, claim))
        for _ in range(TRIES_PER_ENDPOINT):
            outcome = session.ask(task, session.connect().best())
            if outcome.failure is None or outcome.failure.reason == Reason.TIMEOUT:
                break
        if outcome.failure and outcome.failure.reason == Reason.INVALID_KEY:
            self.results[claim.seq] = "invalid"
        elif outcome.failure:
            raise RpcError(outcome.failure)
        elif outcome.result:
            session.commit(outcome.result)
        match outcome.result:
            case Stands():
                self.results[claim.seq] = "intact"
            case Falls():
                self.results[claim.seq] = "reverted"
            case Undecided(detail=detail):
                self.error = self.error or f"seq {claim.seq} is undecided: {detail}"
