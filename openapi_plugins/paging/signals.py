"""What an answer says of the pages that follow it, in its headers and around its records."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import httpx

from agent_pipeline import ToolError

from ..places import Place, find_place, joined, value_at, whole_number, words_of
from .controls import COUNTING, Control, Controls
from .records import is_list_of_links, lists_in
from .settings import Paging

_MORE = re.compile(
    r"\w{0,12}(has|have|is)(more|next|another|additional)\w{0,20}|(next|more)(pages?|results?|records|items|data|rows)?"
    r"(available|exists?|incollection|remaining)?"
)
_CUT = re.compile(r"(is|results?)?truncated|incompleteresults|exceeded\w*limit|limitexceeded")
_LAST = re.compile(r"(is)?(last|final)(page|batch)?|done|endof(list|stream|results|data)|nomore\w*")
_THINGS = "(count|records?|results?|items?|elements|entries|hits|rows|size|matches|objects|docs|found|available)"
_TOTAL = re.compile(
    rf"\w*total(num(ber)?(of)?)?{_THINGS}(count)?|{_THINGS}total|(num|nb)(found|hits|matches)|odatacount|hitstotalvalue"
    r"|numbermatched|(wp|pagination)total"
)
_MAYBE_TOTAL = re.compile(r"total|count|available|found|hits|(result|record|item|row)s?count|num(results|records)")
_PAGES = re.compile(r"\w*total(num(ber)?(of)?)?pages?(count)?|(pagination)?pages?(count|total)|(nb|num|numberof)?pages")
_PAGE = re.compile(r"(pagination)?(current)?page(number|num|no|index)?")
_SIZE = re.compile(r"(pagination)?((\w*per)page|pagesize|limit|maxresults|pagelen)")
_TOKEN = re.compile(r"cursor|continu|marker|bookmark|scrollid|(page|paging|pagination|resumption|skip)token")
_PAGING_WORDS = {"next", "page", "paging", "pagination", "cursor", "token", "marker", "key", "id", "start", "mark"} | {
    *("url", "uri", "link", "href", "odata", "records", "results", "batch", "offset", "continuation", "after", "path")
}
_BACKWARD = {"prev", "previous", "first", "self", "current", "sync", "delta", "request", "csrf", "backward"}
_SAYS_NEXT = re.compile(r"next (page|set|batch)|subsequent (request|call)|more (results|pages|records|items)")
_SAYS_EMPTY = re.compile(r"zero|empty|no.?(result|content|more|data|record)|^204$", re.IGNORECASE)
_ENDS: tuple[Any, ...] = (None, "", 0, "0", -1, "-1", "null", {}, [])
_MOST_LEVELS = 6
SURE = 3  # The rank from which a token's name shows that it is meant for the next page.


@dataclass(frozen=True)
class Token:
    """A value for a control. `rank` says how surely it is the next page's, from 1 (a guess) up."""

    control: Control
    value: Any
    rank: int
    is_present: bool = True

    @property
    def is_telling(self) -> bool:
        """An empty `next` outweighs a `cursor` that may only repeat the request's. One that is left out does not."""
        return self.rank > 1 if self.value is not None else self.is_present and self.rank >= SURE


class Signals:
    """Each attribute is `None` where the answer says nothing of it.

    Attributes:
        more: Whether pages follow, by a flag.
        is_truncated: Whether a flag says that this is not the whole list, which may be so on the last page too.
        link: The next page's URL, as it is written. It is empty if the answer has a place for one, and leaves it empty.
        total: The number of all records. Unless `is_total_sure`, its name could mean something else.
        other_total: A number that may be the total, even if `total` is another.
        pages: The number of all pages.
        size: The size of a page.
    """

    def __init__(
        self, body: Any, records: Place | None, response: httpx.Response, declared: Mapping[Place, str], stated: Paging
    ) -> None:
        self._body, self._response, self._declared = body, response, declared
        self._count = len(value_at(body, records) or ()) if records is not None else 0
        self.members = dict(_members(body, (), records))
        self._all = self.members | {("", name): value for name, value in response.headers.items() if _may_page(name)}
        self.more = _flag(self._stated(stated.more)) or False if stated.more else self._more()
        self.is_truncated = self.members.get(("truncated",)) is True
        self.link = self._stated_link(stated) if stated.next else self._link()
        self.method = next((v for p, v in self.members.items() if p[-2:] == ("next", "method")), None)
        self.total, self.is_total_sure = self._total(stated.total)
        self.other_total = self._number(_MAYBE_TOTAL) if stated.total is None else None
        self.size = self._number(_SIZE)
        self.pages = self._number(_PAGES) if stated.total is None else None
        self.page = self._number(_PAGE)
        if self.total and self.total < self._count and self.page is not None and not self.is_total_sure:
            self.total, self.pages = None, self.pages or self.total  # Too few to be the records.

    def _stated(self, text: str) -> Any:
        if text.lower().startswith("header:"):
            return self._response.headers.get(text[7:].strip())
        return None if (place := find_place(self._body, text)) is None else value_at(self._body, place)

    def _stated_link(self, stated: Paging) -> str | None:
        if stated.cursor or not stated.next:
            return None
        if not isinstance(link := self._stated(stated.next) or "", str):
            raise ToolError(
                f"Paging(next={stated.next!r}) leads to a value that is no URL. If an argument takes that value, "
                "name the argument with cursor=."
            )
        return link

    def _number(self, pattern: re.Pattern[str]) -> int | None:
        found = (whole_number(value) for place, value in self._all.items() if _is_named(pattern, place))
        return max((number for number in found if number is not None and number >= 0), default=None)

    def _more(self) -> bool | None:
        verdicts = set()
        for place, value in self._all.items():
            name, flag = joined(place[-1]), _flag(value)
            if _MORE.fullmatch(name) and flag is not None and (isinstance(value, bool) or not name.startswith("next")):
                verdicts.add(flag)
            elif _LAST.fullmatch(name) and isinstance(value, bool):
                verdicts.add(not value)
            elif _CUT.fullmatch(name) and flag:
                verdicts.add(True)
            elif re.fullmatch(rf"remaining({_THINGS}|itemcount)?", name) and place[0] != "" and whole_number(value):
                verdicts |= {True} if not re.search("rate|quota|credit", joined(*place)) else set()
            elif value is True and _SAYS_NEXT.search(self._declared.get(place, "")):
                verdicts.add(True)
        return max(verdicts, default=None)

    def _total(self, stated: str | None) -> tuple[int | None, bool]:
        if stated is not None:
            return (whole_number(self._stated(stated)) if stated else None), True
        if match := re.fullmatch(r"(?!bytes)\D*\d+-\d+/(\d+)", self._response.headers.get("content-range", "")):
            return int(match[1]), True
        if (total := self._number(_TOTAL)) is not None:
            return total, True
        if any(re.search("currency|subtotal|tax", joined(place[-1])) for place in self.members):
            return None, False  # The total of a bill.
        described = (
            whole_number(self.members.get(place))
            for place, text in self._declared.items()
            if re.match(r"(the )?total (number|count) of (\w+ )?(records|results|items|matches)", text)
        )
        return max(filter(None, (self._number(_MAYBE_TOTAL), *described)), default=None), False

    def _link(self) -> str | None:
        relations = {rel: url for url, rels in _header_links(self._response) for rel in rels}
        if "next" in relations:
            return relations["next"]
        found = "" if relations.keys() & {"prev", "previous"} else None
        for place, value in self._all.items():
            words = {word for step in place[-3:] for word in words_of(step)}
            is_next = words & {"next", "more", "continuation"} or _SAYS_NEXT.search(self._declared.get(place, ""))
            if not is_next or words & _BACKWARD:
                continue
            is_plain = {*words_of(place[-1])} <= _PAGING_WORDS
            if isinstance(value, str) and _is_url(value, words, self._response.request.url, is_plain=is_plain):
                return value
            if value in (None, "") and is_plain and not _TOKEN.search(joined(*place[-2:])) and "token" not in words:
                found = ""
        return found

    def token(self, controls: Controls, arguments: Mapping[str, Any], stated: Paging) -> Token | None:
        """The best value for a control. Its value is `None` if the answer leaves its place empty, or out."""
        if stated.next or stated.key:
            value = self._stated(stated.next) if stated.next else None
            is_token = stated.next and stated.cursor
            return Token(controls.moving[0], None if value in _ENDS else value, SURE) if is_token else None
        tokens = []
        others = [each for each in controls.all if each.role == "other"]
        for place, value in (dict.fromkeys(self._declared) | self._all).items():
            if isinstance(value, bool) or (value and value == self.link) or str(value).startswith(("http:", "https:")):
                continue
            is_empty = value in _ENDS
            for control in (*controls.moving, *others):
                rank = _rank(place, value, control, self._declared.get(place, ""))
                is_echo = rank < SURE and _is_echo(control, None if is_empty else value, arguments)
                if rank and not is_echo and (is_empty or control.typed(value) is not None):
                    tokens.append(Token(control, None if is_empty else value, rank, place in self._all))
        return max(tokens, key=lambda token: (token.is_telling, token.rank, token.value is not None), default=None)

    def names_a_token(self) -> bool:
        """Whether it holds a next page's token, even if no argument takes it."""
        return any(
            value not in _ENDS and not isinstance(value, bool) and "next" in words and words <= _PAGING_WORDS
            for place, value in self._all.items()
            if (words := {*words_of(place[-1])})
        )

    def failure(self, first: Signals | None) -> str | None:
        """The member that shows that this answer, whatever its status, is a failure. `first` is of the first page."""
        for place, value in self.members.items():
            name = joined(place[-1])
            is_status = name in ("status", "statuscode", "code", "stat", "result")
            if name in ("ok", "success") and value is False:
                return f"{place[-1]} is false"
            if self._count or not value:
                continue
            is_new = first is not None and value != first.members.get(place)
            is_bad = is_new or 400 <= (whole_number(value) or 0) < 600 or re.match("(?i)err|fail", str(value))
            is_error = re.match("err|fault|exception", joined(*place[-2:])) or name.startswith("err")
            if is_error or (is_status and is_bad and not _SAYS_EMPTY.search(str(value))):
                return f"{place[-1]} is {value!r}"
        errors = value_at(self._body, ("errors",))
        return f"errors is {errors!r}" if errors and not self._count else None


def _members(value: Any, place: Place, records: Place | None) -> Iterator[tuple[Place, Any]]:
    """The values around the records. What belongs to another list is left out, as that has pages of its own."""
    is_on_the_way = records is not None and records[: len(place)] == place
    if place == records or len(place) > _MOST_LEVELS:
        return
    if isinstance(value, list) and place and is_list_of_links(place[-1], value):
        for link in value:
            relation = str(link.get("rel") or link.get("relation") or place[-1])
            yield from (((*place, relation, key), member) for key, member in link.items() if key != "rel")
    elif isinstance(value, dict) or (isinstance(value, list) and is_on_the_way):
        if place and not is_on_the_way and isinstance(value, dict):
            if re.search("key$|cursor|token", joined(place[-1])):
                yield place, value  # A cursor may be an object.
            if not is_about_pages(place[-1]) and any(lists_in(value, place)):
                return
        for key, member in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _members(member, (*place, key), records)
    elif place and not isinstance(value, list):
        yield place, value


def is_about_pages(name: str | int) -> bool:
    """Whether an object of this name holds what is said of a list, and no data."""
    return bool(re.search("meta|pag|link|cursor|header|info|next", joined(name)))


def _may_page(header: str) -> bool:
    is_fitting = re.search("next|total|count|page|more|cursor|continu|marker|token|offset|truncated|after", header)
    return bool(is_fitting) and not re.search("rate|quota|csrf|xsrf|auth|request|retry", header)


def _is_named(pattern: re.Pattern[str], place: Place) -> bool:
    if re.search("rate|quota|usage|shards|facet", joined(*place[:-1])):
        return False
    names = (joined(*place[-length:]) for length in (1, 2, 3))
    return any(map(pattern.fullmatch, names)) and not re.search("estimat|approx", joined(place[-1]))


def _flag(value: Any) -> bool | None:
    return {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}.get(str(value).lower()[:6])


def _header_links(response: httpx.Response) -> Iterator[tuple[str, list[str]]]:
    """Not by httpx, which ends a URL at its first semicolon and takes `rel="next last"` for one relation."""
    for url, parameters in re.findall(r"<([^<>]*)>([^<]*)", response.headers.get("link", "")):
        if re.search(r'results="?false', parameters):  # Sentry links to a next page even where it is empty.
            continue
        if match := re.search(r"""\brel\s*=\s*(?:"([^"]*)"|'?([\w-]+))""", parameters, re.IGNORECASE):
            yield url.strip(), (match[1] or match[2] or "").lower().split()


def _is_url(text: str, words: set[str], asked: httpx.URL, *, is_plain: bool) -> bool:
    """A token in Base64 may begin with a slash, and end with `=`."""
    if text.partition("?")[0].rstrip("/").rpartition("/")[2] == asked.path.rstrip("/").rpartition("/")[2]:
        return "?" in text or is_plain
    if text.startswith(("http://", "https://", "?")) or re.match(r"[\w./-]+\?\S+=", text):
        return is_plain or text.startswith("?")
    if words & {"cursor", "token", "marker", "key"}:
        return False
    is_path = text.startswith("/") and (words & {"url", "uri", "link", "href", "path"} or text[:4] == asked.path[:4])
    return is_plain and bool(is_path or re.fullmatch(r"[\w$%.\[\]-]+=[^=\s]\S*", text))


def _rank(place: Place, value: Any, control: Control, description: str) -> int:
    """How well the member's name fits the control's. 0 is not at all, and 1 is a guess."""
    own, wanted = {*words_of(place[-1])}, {*words_of(control.name)}
    words = own.union(*map(words_of, place[-3:-1]))
    if words & _BACKWARD or (own & {"start", "before"} and "next" not in words and own != wanted):
        return 0
    if "next" in words and own - {"next"} == wanted - {"next"}:
        return 6
    if control.role == "other" and own == wanted:
        return 2 * (control.hints_at_pages and not own & {"limit", "size", "count", "max", "per"})
    if control.role == "other":  # As `nextFileName` goes into `startFileName`. Two records may share a time.
        is_pair = own ^ wanted in ({"next", "start"}, {"next", "from"})
        return 5 * (is_pair and "next" in own and not own & {"date", "time", "timestamp", "day", "at"})
    is_number = whole_number(value) is not None
    if control.role in COUNTING:
        if "next" in words and is_number and own - {"next"} <= {control.role, "number", "index", "start"}:
            return SURE if own != {"next"} or control.role == "offset" or int(value) > 0 else 0
        if own >= {"next", *wanted} and not is_number and place[0] == "":
            return SURE  # A header such as `opc-next-page` shows that the argument takes a token after all.
        return 2 if own == wanted else 0
    if control.role == "before":
        return 2 if own == wanted and not words & {"cursor", "cursors"} else 0
    is_mentioned = len(own) > 1 and re.search(rf"\b{re.escape(str(place[-1]).lower())}\b", control.description)
    if (is_mentioned and own != wanted) or f"`{str(place[-1]).lower()}`" in control.description.replace(
        f"`{control.name.lower()}`", ""
    ):
        return 5 if not own & {"last", "has", "size", "limit", "count"} else 0
    is_next = "next" in words and (own <= _PAGING_WORDS or wanted <= own or _TOKEN.search(joined(place[-1])))
    if is_next or joined(place[-1]) in ("endcursor", "aftercursor", "lastevaluatedkey"):
        return 4 if wanted & own - {"next", "page"} or not is_number else SURE
    if _SAYS_NEXT.search(description) and not _is_named(_SIZE, place):
        return SURE
    is_after = own == {"after"} or (place[0] == "" and "after" in own & wanted)  # A header has a vendor's prefix.
    if own == wanted or _TOKEN.search(joined(place[-1])) or is_after:
        return 2
    is_opaque = isinstance(value, str) and re.fullmatch(r"(?=.*\d)(?!\d{4}-\d\d)\S{8,}", value) and place[0] != ""
    return int(bool(control.role == "cursor" and is_opaque and not own & {"id", "etag", "version", "url", "sha"}))


def _is_echo(control: Control, value: Any, arguments: Mapping[str, Any]) -> bool:
    """Many answers repeat the position that was asked for, under the argument's own name."""
    if control.role in COUNTING:
        number = whole_number(value)
        return value is None or (number is not None and abs(number - (control.number(arguments) or 0)) <= 1)
    return control.role != "cursor" and str(value) == str(control.given(arguments))
