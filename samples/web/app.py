"""A chat in the browser: streamed answers, stored sessions and an approval button.

Run it with `uvicorn samples.web.app:app`. It needs fastapi and uvicorn.
"""

import json
import secrets
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Annotated, Any

from fastapi import Body, Cookie, FastAPI
from fastapi.responses import FileResponse, StreamingResponse

from agent_pipeline import Agent, AgentError, AgentStream, SQLiteHistoryProvider, tool

Session = Annotated[str, Cookie(min_length=20)]


@tool(requires_approval=True)
def refund(order: int) -> str:
    """Pay an order back."""
    return f"Order {order} was refunded."


agent = Agent("openai:gpt-6.2-sol", tools=[refund], context_providers=[SQLiteHistoryProvider("chat.db")])
app = FastAPI()


@app.get("/")
def page(session: Annotated[str | None, Cookie()] = None) -> FileResponse:
    response = FileResponse(Path(__file__).with_name("index.html"))
    # A real service would pass its signed-in user as user=.
    response.set_cookie("session", session or secrets.token_urlsafe(), httponly=True, samesite="strict")
    return response


@app.get("/messages")
async def messages(session: Session) -> dict[str, Any]:
    stored = await agent.history.get_messages(session)
    pending = await agent.pending(session)
    return {
        "messages": [{"role": message.role, "text": message.text} for message in stored if message.text],
        "pending": [{"id": call.id, "name": call.name, "arguments": call.arguments} for call in pending],
    }


@app.post("/messages")
def send(text: Annotated[str, Body(embed=True)], session: Session) -> StreamingResponse:
    return StreamingResponse(lines(agent.stream(text, session=session)))


@app.post("/approvals")
def decide(approvals: dict[str, bool], session: Session) -> StreamingResponse:
    return StreamingResponse(lines(agent.stream_resume(session, approvals)))


async def lines(stream: AgentStream) -> AsyncIterator[str]:
    """When the browser goes away, this is closed, and leaving the block cancels the run."""
    try:
        async with stream:
            async for update in stream:
                yield json.dumps({"text": update.text}) + "\n"
    except AgentError as error:
        yield json.dumps({"text": f"Sorry: {error}"}) + "\n"
