"""The real Copilot CLI, offline, with the scripted server as its model."""

from tests.support.outside import program


def offline(model, home):
    """The environment variables for that."""
    program("copilot")
    return {
        "COPILOT_SKIP_CLI_DOWNLOAD": "1",
        "COPILOT_OFFLINE": "true",
        "COPILOT_AUTO_UPDATE": "false",
        "COPILOT_PROVIDER_BASE_URL": model.url,
        "COPILOT_MODEL": "gpt-4o",
        "COPILOT_HOME": str(home),
    }
