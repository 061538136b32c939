"""An agent of your own: settings as class attributes, methods as tools, and a `run` that prepares the input."""

from typing import Any

from agent_pipeline import Agent, AgentResponse, Input, ToolError, tool


class Librarian(Agent):
    name = "librarian"
    instructions = "You help people find books. Look them up, and never guess."

    def __init__(self, shelves: dict[str, str]) -> None:
        super().__init__("openai:gpt-6.2-sol")
        self.shelves = shelves

    @tool
    def find_shelf(self, title: str) -> str:
        """Say on which shelf a book stands."""
        if title not in self.shelves:
            raise ToolError(f"We have no such book. We have: {', '.join(self.shelves)}.")
        return self.shelves[title]

    async def run(self, input: Input, **kwargs: Any) -> AgentResponse[Any]:
        return await super().run(input.strip() if isinstance(input, str) else input, **kwargs)


print(Librarian({"Emma": "A3", "Dracula": "S1"}).run_sync("  Where is Emma?  ").text)
