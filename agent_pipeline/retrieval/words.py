"""Text as the words that are indexed and searched for. Only letters and digits remain, so no syntax can."""

import re
import unicodedata
from collections.abc import Sequence

_ACCENTS = re.compile("[\u0300-\u036f]")
_WORD = re.compile(r"[^\W_]{1,100}")
# Thai, kana and Chinese characters, which are written without spaces.
_UNSPACED = re.compile("[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]+")
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")  # PostgreSQL takes no NUL, and UTF-8 no lone surrogate.
_LONGEST_QUERY = 2000

# Not "may", which is a month. The fragments at the end are what apostrophes leave.
_STOP_WORDS = frozenset(
    """
    a about after again all also am an and any are as at be because been before being between both but by can could
    did do does doing during each few for from had has have having he her here hers herself him himself his how i if
    in into is it its itself just me might more most must my myself no nor not of on once only or other our ours
    ourselves own please same shall she should so some such than that the their theirs them themselves then there
    these they this those through to too until us very was we were what when where which while who whom whose why
    will with would you your yours yourself d ll m re s t ve aren didn doesn don hasn haven isn wasn weren
    """.split()  # noqa: SIM905
)


def words(text: str) -> list[str]:
    """Without case or accents. Where a script has no spaces, each character and each pair of them is a word."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text)))
        text = _UNSPACED.sub(_with_pairs, text)
    return _WORD.findall(text.casefold())


def _with_pairs(run: re.Match[str]) -> str:
    characters = run[0]
    return " ".join(["", *characters, *map(str.__add__, characters, characters[1:]), ""])


def keywords(query: str) -> list[str]:
    """The distinct words that tell something, or all of them where none does."""
    distinct = list(dict.fromkeys(words(query)))
    return [word for word in distinct if word not in _STOP_WORDS] or distinct


def storable(text: str) -> str:
    return _UNSTORABLE.sub("\ufffd", text)


def checked_query(query: str, limit: int) -> str:
    """Of a long query, the start and the end, since that is where the question stands around a pasted text."""
    if not isinstance(query, str):
        raise TypeError(f"A query is a string, not a {type(query).__name__}.")
    if not isinstance(limit, int) or limit < 0:
        raise ValueError(f"limit={limit!r} must be a whole number from 0 up.")
    query, half = query.strip(), _LONGEST_QUERY // 2
    return storable(query if len(query) <= _LONGEST_QUERY else f"{query[:half]} {query[-half:]}")


def any_of(keywords: Sequence[str]) -> str:
    """The FTS5 query for any of these words."""
    return " OR ".join(f'"{word}"' for word in keywords)
