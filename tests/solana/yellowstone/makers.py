"""A peer made of Yellowstone's own stubs. test_wire.py runs it on Python 3.13.

It reads one JSON line and answers in JSON lines, with messages in protobuf's JSON form.
"""

import json
import runpy
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
from google.protobuf.json_format import MessageToDict, ParseDict
from yellowstone_fumarole_proto import geyser_pb2, geyser_pb2_grpc


def say(value):
    print(json.dumps(value), flush=True)


def as_json(message):
    size = message.ByteSize()
    message.DiscardUnknownFields()
    assert message.ByteSize() == size, "a field that Yellowstone does not know"
    return MessageToDict(message, preserving_proto_field_name=True)


def serve(updates):
    class Servicer(geyser_pb2_grpc.GeyserServicer):
        def Subscribe(self, requests, context):
            say(dict(context.invocation_metadata())["x-token"])
            say(as_json(next(requests)))
            yield ParseDict({"ping": {}}, geyser_pb2.SubscribeUpdate())
            say(as_json(next(requests)))
            for update in updates:
                yield ParseDict(update, geyser_pb2.SubscribeUpdate())

    server = grpc.server(ThreadPoolExecutor())
    geyser_pb2_grpc.add_GeyserServicer_to_server(Servicer(), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    say(f"http://127.0.0.1:{port}")
    sys.stdin.read()
    server.stop(0).wait()


def subscribe(target, requests, count):
    with grpc.insecure_channel(target) as channel:
        sent = (ParseDict(request, geyser_pb2.SubscribeRequest()) for request in requests)
        updates = geyser_pb2_grpc.GeyserStub(channel).Subscribe(sent)
        say([as_json(next(updates)) for _ in range(count)])


if __name__ == "__main__":
    # Our generated code has to load beside theirs.
    runpy.run_path(Path(__file__).resolve().parents[3] / "reeflog/solana/yellowstone/geyser_pb2.py")
    {"serve": serve, "subscribe": subscribe}[sys.argv[1]](**json.loads(sys.stdin.readline()))
