"""Register RPC methods, which have the form `async def _name(resident, peer, parameter: type, ...)`."""

from collections.abc import Awaitable, Callable
from typing import Annotated

from pydantic import AfterValidator, Field

from harken.common.errors import HarkenError
from harken.common.text import sanitize_text
from harken.rpc.peer import Method, wrap_with_validation
from harken.rpc.protocol import RpcMethod

Id = Annotated[int, Field(ge=0, lt=1 << 62)]
Limit = Annotated[int, Field(ge=1, lt=1 << 62)]


def _validate_text(text: str) -> str:
    if not text.strip():
        raise HarkenError("The text is empty.")
    return sanitize_text(text)


Text = Annotated[str, AfterValidator(_validate_text)]
type Handler[ResultT] = Callable[..., Awaitable[ResultT]]
METHODS: dict[str, Method] = {}
FORWARDED_METHODS: list[RpcMethod[object]] = []  # The methods that the worker implements.


def register_method[ResultT, EventT](
    name: RpcMethod[ResultT, EventT],
) -> Callable[[Handler[ResultT]], Handler[ResultT]]:
    """Register the decorated function as the RPC method `name`. Its parameter names are public too."""

    def register(function: Handler[ResultT]) -> Handler[ResultT]:
        METHODS[name] = wrap_with_validation(function, skip_count=2)
        return function

    return register
