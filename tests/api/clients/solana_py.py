"""solana-py, which leaves reconnecting to its caller."""

import asyncio
import json
import sys
from contextlib import suppress

from solana.rpc.websocket_api import SolanaWsClient
from solders.pubkey import Pubkey
from solders.rpc.config import RpcTransactionLogsFilterMentions
from websockets.exceptions import WebSocketException


async def follow(url, address):
    mentions = RpcTransactionLogsFilterMentions(Pubkey.from_string(address))
    while True:
        with suppress(OSError, WebSocketException):
            async with SolanaWsClient(url) as client:
                commitments = {}
                for each in ("confirmed", "finalized"):
                    made = await client.logs_subscribe(filter_=mentions, commitment=each)
                    commitments[made.subscription_id] = each
                async for heard in client:
                    value = json.loads(heard.result.value.to_json())
                    commitment, slot = commitments[heard.subscription], heard.result.context.slot
                    print(json.dumps({"commitment": commitment, "slot": slot, **value}), flush=True)
        await asyncio.sleep(0.3)


asyncio.run(follow(*sys.argv[1:]))
