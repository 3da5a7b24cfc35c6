"""Protobuf classes made from the schemas compiled into the installed jaxlib.

They owe nothing to proto/, so a wrong field number there shows up as an unknown field here.
"""

import functools
import importlib
import importlib.util
import mmap
from pathlib import Path

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_FILES = (
    "tsl/profiler/protobuf/profiler_service.proto",
    "xla/python/ifrt/sharding_serdes.proto",
    "xla/python/ifrt_proxy/common/grpc_ifrt_service.proto",
)
_LAST_FIELD = descriptor_pb2.FileDescriptorProto(syntax="proto3").SerializeToString()


def _schema(library, name):
    """A compiled schema begins with the file's name and ends with its syntax."""
    if name.startswith("google/protobuf/"):
        module = importlib.import_module(f"google.protobuf.{Path(name).stem}_pb2")
        return module.DESCRIPTOR.serialized_pb
    start = library.find(descriptor_pb2.FileDescriptorProto(name=name).SerializeToString())
    assert start >= 0, f"this jaxlib holds no {name}"
    return library[start : library.find(_LAST_FIELD, start) + len(_LAST_FIELD)]


@functools.cache
def _pool():
    pool, loaded = descriptor_pool.DescriptorPool(), set()

    def load(name):
        if name not in loaded:
            loaded.add(name)
            schema = descriptor_pb2.FileDescriptorProto.FromString(_schema(library, name))
            for dependency in schema.dependency:
                load(dependency)
            pool.Add(schema)

    path = Path(importlib.util.find_spec("jaxlib").origin).with_name("libjax_common.so")
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as library:
        for name in _FILES:
            load(name)
    return pool


def message_class(full_name):
    return message_factory.GetMessageClass(_pool().FindMessageTypeByName(full_name))


def proxy_class(name):
    return message_class(f"xla.ifrt.proxy.{name}")


def has_unknown_fields(message):
    """At any depth."""
    known = type(message)()
    known.CopyFrom(message)
    known.DiscardUnknownFields()
    return known.ByteSize() != message.ByteSize()
