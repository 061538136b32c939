"""A run as it happens: the answer as Markdown, and a line for each tool call and result."""

from __future__ import annotations

from textwrap import indent
from typing import Self

from markdown_it import MarkdownIt
from markdown_it.token import Token
from rich.console import Console, ConsoleOptions, RenderResult
from rich.live import Live
from rich.markdown import Markdown
from rich.segment import SegmentLines
from rich.spinner import Spinner

from agent_pipeline import Part, Progress, Text, ToolCall, ToolResult

from . import terminal

# Without HTML, which rich would drop: `List<String>` is text.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
_LONGEST_LINE = 300


class TurnDisplay:
    def __init__(self, *, shows_text: bool) -> None:
        self._shows_text = shows_text
        self._pieces: list[str] = []
        self._spinner = Spinner("dots")
        self._live = Live(
            self, console=terminal.out if shows_text else terminal.aside, transient=True, refresh_per_second=8
        )

    def __enter__(self) -> Self:
        if self._live.console.is_terminal:
            self._live.start()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._live.stop()
        self._finish_text()

    def add(self, part: Part | Progress) -> None:
        if isinstance(part, Text) and self._shows_text:
            self._pieces.append(part.text)
        elif isinstance(part, ToolCall) and (code := _code_in(part)):
            self._line(f"→ {part.name}", "cyan")
            self._console().print(indent(terminal.harmless(code), "    "), soft_wrap=True)
        else:
            self._call_or_result(part)

    def add_inner(self, part: Part | Progress) -> None:
        """Show the calls within a call, such as those that code makes. An inner agent's text is not the answer."""
        self._call_or_result(part, margin="  ")

    def _call_or_result(self, part: Part | Progress, margin: str = "") -> None:
        if isinstance(part, ToolCall):
            self._line(terminal.tool_line(part), "cyan", margin)
        elif isinstance(part, ToolResult):
            self._line(terminal.tool_line(part), "red" if part.is_error else "dim", margin)

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        """Only the end of the text so far, since what has scrolled off the screen cannot be redrawn."""
        if self._pieces:
            lines = console.render_lines(self._markdown(), options, pad=False)
            yield SegmentLines(lines[-max(1, console.height - 3) :], new_lines=True)
        yield self._spinner

    def _markdown(self) -> Markdown:
        markdown = Markdown("", hyperlinks=False)
        markdown.parsed = _PARSER.parse(terminal.harmless("".join(self._pieces)))
        _disarm(markdown.parsed)
        return markdown

    def _finish_text(self) -> None:
        if self._pieces:
            markdown, self._pieces = self._markdown(), []
            terminal.out.print(markdown)

    def _line(self, text: str, style: str, margin: str = "") -> None:
        self._finish_text()
        line = margin + terminal.one_line(text[:_LONGEST_LINE]) + ("…" if len(text) > _LONGEST_LINE else "")
        if (console := self._console()).is_terminal:
            console.print(line, style=style, no_wrap=True, overflow="ellipsis")
        else:
            console.print(line, style=style, soft_wrap=True)

    def _console(self) -> Console:
        return self._live.console if terminal.aside.is_terminal else terminal.aside


def _code_in(call: ToolCall) -> str:
    match call:
        case ToolCall(name="run_python", arguments={"code": str(code), **others}) if not others:
            return code.strip("\n")
    return ""


def _disarm(tokens: list[Token]) -> None:
    """Make the text harmless again: decoding entities and a link's escapes can bring control characters back."""
    for token in tokens:
        token.content = terminal.harmless(token.content)
        _disarm(token.children or [])
