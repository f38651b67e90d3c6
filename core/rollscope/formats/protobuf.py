"""Protobuf's wire format, for files of which only a few fields are needed."""

from typing import Any

Fields = dict[int, list[Any]]


def encode_field(number: int, content: bytes) -> bytes:
    """A field that holds text or a message."""
    return _varint(number * 8 + 2) + _varint(len(content)) + content


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)


def read_fields(message: bytes) -> Fields:
    """A protobuf's values by field number. Fields that are zero are absent."""
    reader, fields = ByteReader(message), Fields()
    while reader.more():
        number, kind = divmod(reader.varint(), 8)
        value = (
            reader.varint()
            if kind == 0
            else reader.take(reader.varint() if kind == 2 else {1: 8, 5: 4}[kind])
        )
        fields.setdefault(number, []).append(value)
    return fields


class ByteReader:
    def __init__(self, data: bytes | memoryview) -> None:
        self._data = data
        self._position = 0

    def more(self) -> bool:
        return self._position < len(self._data)

    def take(self, count: int) -> bytes:
        self._position += count
        if self._position > len(self._data):
            raise ValueError("it is cut short")
        return bytes(self._data[self._position - count : self._position])

    def varint(self) -> int:
        value = 0
        for shift in range(0, 70, 7):
            byte = self.take(1)[0]
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value
        raise ValueError("a number is too long")
