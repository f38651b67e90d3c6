"""Parses the protobuf messages of other tools, given only the few fields that are wanted."""

from collections.abc import Mapping, Sequence
from typing import Any

Schema = Mapping[str, Sequence[tuple[str, int, str, bool]]]
"""Each message's fields, as (name, number, type or message, repeated). Protobuf skips the others."""


def message_class(schema: Schema, root: str) -> Any:
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    kinds = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name=f"{root}.proto")
    for message_name, fields in schema.items():
        message = file.message_type.add(name=message_name)
        for name, number, kind, repeated in fields:
            label = kinds.LABEL_REPEATED if repeated else kinds.LABEL_OPTIONAL
            field = message.field.add(name=name, number=number, label=label)
            if kind in schema:
                field.type, field.type_name = kinds.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = getattr(kinds, f"TYPE_{kind}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(root))
