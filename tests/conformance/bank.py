"""Real signed transactions of every kind, from a customer to a shop."""

from base64 import b64encode
from contextlib import contextmanager
from itertools import count, cycle, islice
from typing import NamedTuple

from solders import system_program
from solders.address_lookup_table_account import AddressLookupTableAccount
from solders.compute_budget import ID as COMPUTE_BUDGET
from solders.hash import Hash
from solders.instruction import Instruction
from solders.keypair import Keypair
from solders.message import Message, MessageV0, MessageV1, TransactionConfig
from solders.transaction import VersionedTransaction

from tests.conformance.programs import TOKEN_2022, WRAPPED_SOL, Mint, memo, pay

CONFIRMED = {"commitment": "confirmed"}
SOL = 10**9
STATUSES_MAX = 256
_V1_CONFIG = TransactionConfig(
    priority_fee=7, compute_unit_limit=200_000, loaded_accounts_data_size_limit=2**23
)

# The kinds that succeed or fail whatever else has happened, in any order.
KINDS = (
    *("sol", "token", "token_2022", "memo", "v0", "lookup", "v1", "wrap", "close", "set_owner"),
    *("long_logs", "failed", "unexecuted", "preflighted"),
)
FAILING = ("failed", "unexecuted")
_MIX = (*KINDS, *("sol", "token", "lookup", "v1", "unrelated") * 6)  # Mostly the cheap ones.


class Draft(NamedTuple):
    """A transaction without its blockhash. The first signer pays."""

    instructions: list
    signers: list
    version: int | str = "legacy"
    tables: tuple = ()
    preflight: bool = False
    kind: str = ""

    def sign(self, blockhash):
        payer, instructions = self.signers[0].pubkey(), self.instructions
        if self.version == 0:
            message = MessageV0.try_compile(payer, instructions, self.tables, blockhash)
        elif self.version == 1:
            message = MessageV1.try_compile(payer, instructions, blockhash, _V1_CONFIG)
        else:
            message = Message.new_with_blockhash(instructions, payer, blockhash)
        return VersionedTransaction(message, self.signers)


class Bank:
    """Each bank has keys and mints of its own, so several can share a validator."""

    def __init__(self, validator):
        self.validator = validator
        self.customer, self.shopkeeper = Keypair(), Keypair()
        self.shop = self.shopkeeper.pubkey()
        self.landed = {}  # The kind of each signature that was confirmed.
        self.never_sent = []  # Signatures that the node only simulated.
        self._numbers = count(1)

        treasury = validator.treasury
        self.fund(self.customer.pubkey(), 1000 * SOL)
        self.token = self.new_mint()
        self.token_2022 = self.new_mint(program=TOKEN_2022, fee_basis_points=150)
        self.mints = (self.token, self.token_2022, WRAPPED_SOL)
        self.opened_slot = validator.slot("confirmed")  # Nothing earlier names the shop.
        opening = [mint.open(treasury.pubkey(), self.shop) for mint in self.mints]
        self.land(Draft([pay(treasury.pubkey(), self.shop, SOL), *opening], [treasury]))
        self.table = self.new_table(self.shop, self.token.account(self.shop))

    # Setting up

    def fund(self, address, lamports):
        treasury = self.validator.treasury
        self.land(Draft([pay(treasury.pubkey(), address, lamports)], [treasury]))

    def new_mint(self, **options):
        """The customer is its authority, and holds plenty of it."""
        key, customer = Keypair(), self.customer.pubkey()
        mint = Mint(key.pubkey(), **options)
        instructions = [
            *mint.create(customer),
            mint.open(customer, customer),
            mint.issue(customer, mint.account(customer), 10**15),
        ]
        self.land(Draft(instructions, [self.customer, key]))
        return mint

    def new_table(self, *addresses):
        keys = dict.fromkeys(("authority_address", "payer_address"), self.customer.pubkey())
        recent = {"recent_slot": self.validator.slot("confirmed")}
        create, table = system_program.create_lookup_table(keys | recent)
        rows = {"lookup_table_address": table, "new_addresses": list(addresses)}
        self.land(Draft([create, system_program.extend_lookup_table(keys | rows)], [self.customer]))
        # A table is usable from the next slot, and a leader looks it up in its root.
        self.validator.finalize(self.validator.slot("processed") + 1)
        return AddressLookupTableAccount(table, list(addresses))

    # Traffic

    def draft(self, kind):
        """Every kind but `unrelated` pays the shop an amount of lamports that no other does."""
        customer, shop, token = self.customer.pubkey(), self.shop, self.token
        amount = next(self._numbers)
        spare = Keypair()

        def paying(*instructions, cosigners=(), **options):
            instructions = [pay(customer, shop, amount), *instructions]
            return Draft(instructions, [self.customer, *cosigners], kind=kind, **options)

        def tokens(mint, amount):
            return mint.transfer(customer, mint.account(shop), amount)

        match kind:
            case "sol":
                return paying()
            case "token":
                return paying(tokens(token, amount))
            case "token_2022":
                return paying(tokens(self.token_2022, 1000 + amount))
            case "memo":
                return paying(memo(f'order {amount}: "naïve"\n☂'))
            case "v0":
                return paying(version=0)
            case "lookup":  # Only the table names the shop.
                return paying(tokens(token, amount), version=0, tables=(self.table,))
            case "v1":
                return paying(tokens(token, amount), version=1)
            case "wrap":
                account = WRAPPED_SOL.account(shop)
                return paying(pay(customer, account, amount), WRAPPED_SOL.sync_native(account))
            case "close":
                opening = token.open_at(customer, spare.pubkey(), customer)
                closing = token.close(customer, spare.pubkey(), shop)
                return paying(*opening, closing, cosigners=[spare])
            case "set_owner":
                return paying(
                    *token.open_at(customer, spare.pubkey(), customer),
                    token.transfer(customer, spare.pubkey(), amount),
                    token.set_owner(customer, spare.pubkey(), shop),
                    cosigners=[spare],
                )
            case "long_logs":
                return paying(*[memo("x")] * 50)
            case "failed":
                return paying(tokens(token, 2**63))
            case "unexecuted":  # It may load one byte, so it pays its fee and never runs.
                return paying(Instruction(COMPUTE_BUDGET, b"\x04\x01\0\0\0", []))
            case "preflighted":
                return paying(preflight=True)
            case "unrelated":
                return Draft([pay(customer, customer, amount)], [self.customer], kind=kind)
        raise ValueError(kind)

    def traffic(self, size):
        """The first drafts are one of each kind."""
        return [self.draft(kind) for kind in islice(cycle(_MIX), size)]

    def simulate(self):
        """Have the node run two payments that never land: a simulation, and a failed preflight."""
        blockhash, _ = self._blockhash()
        sound, failing = (self.draft(kind).sign(blockhash) for kind in ("sol", "failed"))
        options = {"encoding": "base64", **CONFIRMED}
        self.validator.call("simulateTransaction", _text(sound), options)
        [reply] = self.validator.replies("sendTransaction", [_sending(failing, preflight=True)])
        assert reply["error"]["code"] == -32002, reply
        self.never_sent += [str(each.signatures[0]) for each in (sound, failing)]

    def land(self, *drafts):
        """Returns the signatures, in the drafts' order, once all are confirmed."""
        with self.landing(*drafts) as signatures:
            pass
        return signatures

    @contextmanager
    def landing(self, *drafts):
        """Send, run the body while they are on their way, and wait until each has landed once."""
        signatures = [None] * len(drafts)
        pending = dict(enumerate(drafts))

        def send():
            blockhash, last_height = self._blockhash()
            calls = []
            for index, draft in pending.items():
                signed = draft.sign(blockhash)
                signatures[index] = str(signed.signatures[0])
                calls.append(_sending(signed, draft.preflight))
            self.validator.results("sendTransaction", calls)
            return last_height

        def landed_or_expired():
            expired = self.validator.call("getBlockHeight", CONFIRMED) > last_height + 1
            statuses = self._statuses([signatures[index] for index in pending])
            for index, status in zip(list(pending), statuses, strict=True):
                if status and status["confirmationStatus"] != "processed":
                    kind = pending.pop(index).kind
                    assert not status["err"] or kind in FAILING, (kind, status)
                    self.landed[signatures[index]] = kind
            return expired or not pending

        last_height = send()
        yield signatures
        while self.validator.until(landed_or_expired) and pending:
            last_height = send()

    def _blockhash(self):
        latest = self.validator.call("getLatestBlockhash", CONFIRMED)["value"]
        return Hash.from_string(latest["blockhash"]), latest["lastValidBlockHeight"]

    def _statuses(self, signatures):
        history = {"searchTransactionHistory": True}
        for start in range(0, len(signatures), STATUSES_MAX):
            some = signatures[start : start + STATUSES_MAX]
            yield from self.validator.call("getSignatureStatuses", some, history)["value"]


def _text(transaction):
    return b64encode(bytes(transaction)).decode()


def _sending(transaction, preflight):
    options = {"skipPreflight": not preflight, "preflightCommitment": "confirmed"}
    return [_text(transaction), {"encoding": "base64", **options}]
