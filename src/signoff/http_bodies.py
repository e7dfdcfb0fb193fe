"""Read a request's body within a size limit, for the API, the inbox and the chat callbacks."""

from starlette.requests import ClientDisconnect, Request

from signoff.model.errors import SignoffError
from signoff.model.values import MAX_BYTES, too_large


async def raw_body(request: Request, most_bytes: int = MAX_BYTES) -> bytes:
    declared = request.headers.get("content-length", "")
    if declared.isdecimal() and int(declared) > most_bytes:
        raise too_large()
    data = bytearray()
    try:
        async for chunk in request.stream():
            data += chunk
            if len(data) > most_bytes:
                raise too_large()
    except ClientDisconnect:
        raise SignoffError("invalid_json", "The body was cut off.") from None
    return bytes(data)
