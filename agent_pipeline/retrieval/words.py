"""Text as the words that are indexed and searched for. Only letters and digits remain, and no query syntax."""

import re
import unicodedata
from collections.abc import Sequence

_ACCENTS = re.compile("[\u0300-\u036f]")
_WORD = re.compile(r"[^\W_]{1,100}")
_HYPHENATED = re.compile(r"\b([^\W\d_]+)-([^\W\d_]+)")
_SIGN = re.compile(r"[^\w\s\0-\x7f]")
_INVISIBLE = "\u00ad\u200c\u200d"  # The soft hyphen and the joiners, which stand inside words.
# Thai, Lao, Burmese, Khmer, Japanese and Chinese have no spaces between words, and Korean none before a particle.
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7a3]+")
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")  # PostgreSQL takes no NUL, and UTF-8 no lone surrogate.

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
        text = _UNSPACED.sub(_with_pairs, _SIGN.sub(_as_gap, text))
    return _WORD.findall(text.casefold())


def _as_gap(sign: re.Match[str]) -> str:
    """A vowel mark, as in Hindi or Arabic, is no letter to `re`, and would cut its word in two."""
    return "" if sign[0] in _INVISIBLE or unicodedata.category(sign[0]).startswith("M") else " "


def _with_pairs(run: re.Match[str]) -> str:
    characters = run[0]
    return " ".join(["", *characters, *map(str.__add__, characters, characters[1:]), ""])


def keywords(query: str) -> list[str]:
    """The distinct words that tell something, or all of them where none does."""
    # A PDF that breaks "part-time" at the end of a line may be read as "parttime".
    joined = [first + second for first, second in _HYPHENATED.findall(query)]
    distinct = list(dict.fromkeys(words(" ".join([query, *joined]))))
    return [word for word in distinct if word not in _STOP_WORDS] or distinct


def storable(text: str) -> str:
    """With a replacement character for each that a database or an embedder would refuse."""
    return _UNSTORABLE.sub("\ufffd", text)


def any_of(keywords: Sequence[str]) -> str:
    """The FTS5 query for any of these words."""
    return " OR ".join(f'"{word}"' for word in keywords)
