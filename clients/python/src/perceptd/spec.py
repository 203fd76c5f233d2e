"""Keyword arguments as a TrainingSpec."""

from typing import Any

import numpy as np
from google.protobuf import json_format

from .columns import spell
from .connection import Message, message_class
from .errors import InvalidInput

SPEC = message_class("TrainingSpec")


def training_spec(settings: dict[str, Any]) -> Message:
    """An enum may go without its prefix, as "passive-aggressive". `None` leaves a field unset."""
    fields = {}
    for name, value in settings.items():
        field = SPEC.DESCRIPTOR.fields_by_name.get(name)
        if field is None:
            known = ", ".join(SPEC.DESCRIPTOR.fields_by_name)
            raise TypeError(f"{name!r} is not a setting; choose from {known}")
        if value is None:
            continue
        if field.enum_type:
            value = enum_name(field.enum_type, name, value)
        elif name == "positive_label":
            value = spell(value)
        elif name == "class_weights":
            value = {spell(label): weight for label, weight in value.items()}
        elif name == "monotone":
            directions = field.message_type.fields_by_name["value"].enum_type
            value = {column: enum_name(directions, name, way) for column, way in value.items()}
        elif name == "pairs":
            value = [p if isinstance(p, dict) else {"first": p[0], "second": p[1]} for p in value]
        fields[name] = plain(value)
    try:
        return json_format.ParseDict(fields, SPEC())
    except json_format.ParseError as error:
        raise InvalidInput(str(error), "INVALID_ARGUMENT") from None


def enum_name(enum: Any, setting: str, value: object) -> str:
    prefix = f"{enum.name.upper()}_"
    name = prefix + str(value).upper().replace("-", "_").removeprefix(prefix)
    if name not in enum.values_by_name:
        known = ", ".join(known.name.removeprefix(prefix).lower() for known in enum.values[1:])
        raise InvalidInput(
            f"{setting}={value!r} is unknown; choose from {known}", "INVALID_ARGUMENT"
        )
    return name


def plain(value: Any) -> Any:
    """Without NumPy's types and tuples, which protobuf does not read."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value
