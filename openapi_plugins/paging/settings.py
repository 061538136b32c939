"""How an operation pages, as a program states it."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Paging:
    """How an operation pages, where that cannot be found out. What is left out is still found out.

    An argument is named as the tool names it, and one within an object with dots: `"page.number"`. A place in the
    answer is a path with dots, such as `"meta.next"`, or a header, such as `"header:X-Next"`.

    Attributes:
        records: The place of the list of records. `""` is the whole answer.
        page: The argument that takes a page number.
        offset: The argument that takes a number of records to skip.
        cursor: The argument that takes the value at `next`, or else the last record's `key`.
        size: The argument that takes the size of a page.
        first: The number of the first page, or the offset of the first record.
        next: The place of the next page's cursor, or without `cursor` of its URL. It is empty on the last page.
        key: The member of a record, with dots, that goes into `cursor`.
        more: The place of a flag that is true while pages follow.
        total: The place of the number of all records. `""` says that the API gives none that can be trusted.
        single_page: The first answer holds all records, whatever it looks like.
    """

    records: str | None = None
    page: str | None = None
    offset: str | None = None
    cursor: str | None = None
    size: str | None = None
    first: int | None = None
    next: str | None = None
    key: str | None = None
    more: str | None = None
    total: str | None = None
    single_page: bool = False

    def __post_init__(self) -> None:
        if sum(argument is not None for argument in (self.page, self.offset, self.cursor)) > 1:
            raise ValueError("Paging takes only one of page=, offset= and cursor=.")
        if self.key and not self.cursor:
            raise ValueError("Paging(key=) needs cursor=, the argument that takes the key.")
