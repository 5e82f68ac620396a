"""Validate real RPC results against the types that `harken.rpc.methods` declares."""

import annotationlib
import importlib
import json
import pkgutil
from typing import get_args

from pydantic import TypeAdapter

from harken.rpc import methods, schemas
from harken_memory.exchange import Record


def load_result_types():
    """Return the declared result type of each method, by method name."""
    for module in pkgutil.iter_modules(schemas.__path__):
        importlib.import_module(f"{schemas.__name__}.{module.name}")
    namespace = {**vars(schemas), "RpcMethod": methods.RpcMethod, "Record": Record}
    annotations = annotationlib.get_annotations(methods, format=annotationlib.Format.STRING)
    return {getattr(methods, name): get_args(eval(source, namespace))[0] for name, source in annotations.items()}


def validate_result(result_type, result):
    """Raise ValidationError if `result` has a missing key, an undeclared key or a value of another type."""
    TypeAdapter(result_type).validate_json(json.dumps(result), strict=True, extra="forbid")
