"""Azure OpenAI and Microsoft Foundry."""

from .clients import AzureOpenAIChatClient, AzureOpenAIResponsesClient

__all__ = ["AzureOpenAIChatClient", "AzureOpenAIResponsesClient"]
