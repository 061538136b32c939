"""The model strings of services that speak Chat Completions. None of them is ever sent OpenAI's key."""

from collections.abc import Callable

from . import dialects
from .chat import ChatCompletionsClient


def _preset(dialect: dialects.Dialect) -> Callable[[str], ChatCompletionsClient]:
    return lambda model: ChatCompletionsClient(model, dialect.service.endpoint({}), dialect)


deepseek = _preset(dialects.DEEPSEEK)
groq = _preset(dialects.GROQ)
mistral = _preset(dialects.MISTRAL)
ollama = _preset(dialects.OLLAMA)
openrouter = _preset(dialects.OPENROUTER)
