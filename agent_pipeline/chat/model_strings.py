"""From `"openai:<model>"` to a client, by entry point."""

from ..contracts.protocols import SupportsChatGetResponse

ENTRY_POINT_GROUP = "agent_pipeline.clients"


def as_client(client: SupportsChatGetResponse | str) -> SupportsChatGetResponse:
    """The client for a model string, or the client itself."""
    if isinstance(client, str):
        return _from_string(client)
    if isinstance(client, type) or not hasattr(client, "get_response"):
        kind = f"the class {client.__name__}" if isinstance(client, type) else type(client).__name__
        raise TypeError(f"A client is a string such as 'openai:<model>' or an object with get_response(), not {kind}.")
    return client


def _from_string(text: str) -> SupportsChatGetResponse:
    from importlib.metadata import entry_points

    prefix, colon, model = text.partition(":")
    known = entry_points(group=ENTRY_POINT_GROUP)
    if not colon or prefix not in known.names:
        prefixes = ", ".join(f"{name}:" for name in sorted(known.names))
        raise ValueError(f"The model {text!r} does not begin with a known prefix. These are: {prefixes}")
    make = known[prefix].load()
    try:
        client: SupportsChatGetResponse = make(model) if model else make()
    except TypeError as error:
        if model:
            raise
        raise ValueError(f"Name a model after the prefix, as in '{prefix}:<model>'.") from error
    return client
