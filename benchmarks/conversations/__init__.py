"""Two model-written, model-labelled conversations of 600 turns between invented people, with 91 questions each.

In a file, `@ N Nadia` names a speaker, `# time` begins a session and `N: text [key]` is a turn. `? key: question`
is a question, which the turns marked with its key answer.
"""

import re
from pathlib import Path

from agent_pipeline import Document

NAMES = ("friends", "cousins")
_MARK = re.compile(r" \[([\w-]+)\]")


def load(name: str) -> tuple[list[Document], list[tuple[str, set[str]]]]:
    """The turns, and each question with the ids of those that answer it."""
    speakers: dict[str, str] = {}
    answers: dict[str, set[str]] = {}
    turns, questions, time = [], [], ""
    for line in Path(__file__).with_name(f"{name}.txt").read_text(encoding="utf-8").splitlines():
        match line.split(" ", 1):
            case "@", speaker:
                speakers[f"{speaker[0]}:"] = speaker[2:]
            case "#", start:
                time = start
            case "?", labelled:
                key, question = labelled.split(": ", 1)
                questions.append((question, answers[key]))
            case initial, said:
                text = f"{speakers[initial]}: {_MARK.sub('', said)}"
                turns.append(Document(str(len(turns)), text, {"session": time, "time": time}))
                for key in _MARK.findall(said):
                    answers.setdefault(key, set()).add(turns[-1].id)
    return turns, questions
