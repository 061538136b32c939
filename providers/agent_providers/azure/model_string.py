"""`azure:<deployment>`."""

from .clients import AzureOpenAIResponsesClient


def azure(deployment_name: str) -> AzureOpenAIResponsesClient:
    """The deployment's Responses API, with the endpoint and the key from the environment."""
    return AzureOpenAIResponsesClient(deployment_name)
