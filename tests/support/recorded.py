"""Recorded mainnet data, which lives outside the repository. Tests skip where it is absent."""

import gzip
import json
from functools import cache
from pathlib import Path

import pytest

MAINNET = Path(__file__).resolve().parents[3] / "shared" / "mainnet"
TRANSACTION_FILES = ("transactions.jsonl.gz", "transactions-from-base64.jsonl.gz")
RAYDIUM = "675kPX9MHTjS2zt1qfr1NYHuzeLXfQM9H24wFSUt1Mp8"


def path(name):
    if not MAINNET.is_dir():
        pytest.skip("the recorded mainnet data (../shared/mainnet) is absent")
    return MAINNET / name


@cache
def results(name):
    with gzip.open(path(name), "rt") as lines:
        return [json.loads(line) for line in lines]


def transactions():
    """Every recorded getTransaction result in encoding `json`."""
    return [result for name in TRANSACTION_FILES for result in results(name)]
