"""From a function's docstring to the descriptions of a tool and of its parameters."""

from __future__ import annotations

import re
import textwrap

# What a docstring says of the signature. All other text is guidance for the model, wherever it stands.
_TITLES = "Args|Arguments|Parameters|Params|Other Parameters|Attributes|Returns|Yields|Raises|Exceptions"
_SIGNATURE_SECTIONS = re.compile(
    rf"^(?:{_TITLES}):[ \t]*(?:\n+[ \t]+.*)+"  # Google
    rf"|^(?:{_TITLES})[ \t]*\n-{{3,}}[ \t]*(?:\n(?!.*\n-{{3}}).+|\n\n(?=[ \t]|.+\n[ \t]|\w+ : ))*"  # NumPy
    r"|^[:@](?:param|parameter|arg|argument|key|keyword|type|returns?|rtype|raises?|yields?)\b.*(?:\n+[ \t]+.*)*",
    re.MULTILINE,
)


def read_docstring(docstring: str) -> tuple[str, dict[str, str]]:
    """The tool's description, and each parameter's by name. Google, NumPy and Sphinx styles are read."""
    sections = [match[0] for match in _SIGNATURE_SECTIONS.finditer(docstring)]
    if not sections:
        return docstring, {}
    import docstring_parser

    parsed = docstring_parser.parse("\n\n".join(["Summary.", *sections]))
    parameters = {parameter.arg_name: parameter.description for parameter in parsed.params if parameter.description}
    # A section that the parser cannot make sense of stays in the description as it is.
    rest = _SIGNATURE_SECTIONS.sub("", docstring) if parsed.meta else docstring
    return re.sub(r"\n{3,}", "\n\n", textwrap.dedent(rest)).strip(), parameters
