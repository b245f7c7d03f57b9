import subprocess
import sys
from pathlib import Path

from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet

from reeflog.solana.yellowstone import geyser_pb2

ROOT = Path(__file__).resolve().parents[3]


def shape(descriptor):
    """Generated code leaves out the JSON names that protoc derives."""
    for message in descriptor.message_type:
        for each in (message, *message.nested_type):
            for field in each.field:
                field.ClearField("json_name")
    return descriptor


def test_the_generated_code_is_what_the_proto_file_declares(tmp_path):
    compiled = tmp_path / "descriptors"
    protoc = [sys.executable, "-m", "grpc_tools.protoc", "-I.", f"--descriptor_set_out={compiled}"]
    subprocess.run([*protoc, "reeflog/solana/yellowstone/geyser.proto"], cwd=ROOT, check=True)
    [declared] = FileDescriptorSet.FromString(compiled.read_bytes()).file
    generated = FileDescriptorProto.FromString(geyser_pb2.DESCRIPTOR.serialized_pb)
    assert generated == shape(declared)


def test_the_generated_code_accepts_the_oldest_protobuf_that_we_do():
    _, _, after = Path(geyser_pb2.__file__).read_text().partition("# Protobuf Python Version: ")
    assert tuple(map(int, after.split()[0].split("."))) <= (6, 32, 0)


def test_importing_the_package_needs_no_extra():
    check = (
        "import sys, reeflog.solana.yellowstone\n"
        "assert not {'grpc', 'google.protobuf'} & {*sys.modules}"
    )
    subprocess.run([sys.executable, "-c", check], check=True)
