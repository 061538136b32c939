"""More ways in which APIs page, in the format of the shared cases. They are model-written, from vendors' guides."""

from tests.support.openapi import INTEGER, STRING, document, parameter, record

RECORD = {"id": "$n", "name": "Name {n}"}
STYLES = {}


def when_more(value, *otherwise):
    return {"$if": "more", "then": value} | ({"else": otherwise[0]} if otherwise else {})


def style(name, inputs, position, body="$records", size=None, *, arguments=None, expect=None, path="/things", **server):
    """`inputs` has the parameters' schemas. `position` is `kind place`, and `size` is `place default [cap]`."""
    if "json" in inputs:
        source = document(
            "post", f"{path}/search", requestBody={"content": {"application/json": {"schema": inputs["json"]}}}
        )
    else:
        deep = {"style": "deepObject", "explode": True}
        places = {key: "path" if f"{{{key}}}" in path else "query" for key in inputs}
        source = document(
            path=path,
            parameters=[
                parameter(key, places[key], each, **deep if "properties" in each else {})
                for key, each in inputs.items()
            ],
        )
    spec = {"route": ".*", "record": RECORD, "body": body}
    if position:
        spec["position"] = dict(zip(("kind", "at"), position.split(), strict=True)) | server.pop("counting", {})
    if size:
        place, default, *most = size.split()
        spec["size"] = {"at": place, "default": int(default)} | ({"max": int(most[0])} if most else {})
    STYLES[name] = {
        "document": source,
        "operation": "op",
        "arguments": arguments or {},
        "expect": expect or {},
        "server": spec | server,
    }


def described(schema, text):
    return schema | {"description": text}


ONE, BY_ID, REFUSED = {"first": 1}, {"key": "id"}, {"is_refused": True}
PAGE, OFFSET, CURSOR = (
    {name: schema, "limit": INTEGER} for name, schema in (("page", INTEGER), ("offset", INTEGER), ("cursor", STRING))
)
LIMIT = "query.limit 25"
NEXT_URL = "{origin}{path}?{next_query}"

# Numbers
style("from 0", PAGE, "page query.page", size=LIMIT)
style("from 1", PAGE, "page query.page", size=LIMIT, counting=ONE)
style("from 0, echoed from 1", PAGE, "page query.page", {"page": "$page", "data": "$records"}, LIMIT)
style("page 0 of a list from 1", PAGE, "page query.page", size=LIMIT, counting=ONE, arguments={"page": 0})
style(
    "spring",
    {"page": INTEGER, "size": INTEGER},
    "page query.page",
    {
        "content": "$records",
        "totalElements": "$total",
        "totalPages": "$pages",
        "number": "$page0",
        "numberOfElements": "$count",
        "last": when_more(False, True),
        "sort": [],
    },
    "query.size 20",
)
style(
    "pages counted as total",
    PAGE,
    "page query.page",
    {"total": "$pages", "data": "$records"},
    "query.limit 5",
    count=250,
    counting=ONE,
)
style(
    "count of this page",
    PAGE,
    "page query.page",
    {"count": "$count", "totalCount": "$count", "data": "$records"},
    LIMIT,
    counting=ONE,
)
style(
    "page_count of this page",
    PAGE,
    "page query.page",
    {"page_count": "$count", "data": "$records"},
    "query.limit 5",
    count=42,
    counting=ONE,
)
style(
    "gitlab",
    PAGE,
    "page query.page",
    size=LIMIT,
    counting=ONE,
    headers={"x-next-page": when_more("$next", ""), "x-page": "$page", "x-total": "$total"},
)
style(
    "next page as a number",
    PAGE,
    "page query.page",
    {"results": "$records", "pagination": {"next_page": when_more("$next", None)}},
    LIMIT,
    counting=ONE,
)
style(
    "json:api",
    {"page": record(number=INTEGER, size=INTEGER)},
    "page query.page[number]",
    {"data": "$records", "included": "$others"},
    "query.page[size] 20",
    counting=ONE,
    other=RECORD,
)
style(
    "bracketed offset",
    {"page[offset]": INTEGER, "page[limit]": INTEGER},
    "offset query.page[offset]",
    {"data": "$records"},
    "query.page[limit] 20",
)
style(
    "page in the path",
    {"page": INTEGER},
    "page path.page",
    size="none 40",
    path="/things/{page}",
    route=r"GET /things/(?P<page>\d+)",
    counting=ONE,
)
style(
    "world bank",
    PAGE,
    "page query.page",
    [{"page": "$page", "pages": "$pages", "total": "$total"}, "$records"],
    LIMIT,
    counting=ONE,
)
style(
    "named by its description",
    {"seite": described(INTEGER, "The page number.")},
    "page query.seite",
    size="none 7",
    count=40,
    counting=ONE,
)
style("past the end is 400", PAGE, "page query.page", size=LIMIT, counting=ONE, past_end=400)
style("past the end repeats", PAGE, "page query.page", size=LIMIT, counting=ONE, past_end="repeat", count=200)
style("a link for ever", PAGE, "page query.page", {"data": "$records", "next": "?{next_query}"}, LIMIT, counting=ONE)
style(
    "jira",
    {"startAt": INTEGER, "maxResults": INTEGER},
    "offset query.startAt",
    {"startAt": "$offset", "maxResults": "$size", "total": "$total", "issues": "$records"},
    "query.maxResults 50",
)
style(
    "scim",
    {"startIndex": INTEGER, "count": INTEGER},
    "offset query.startIndex",
    {"schemas": ["urn:list"], "totalResults": "$total", "startIndex": "$offset1", "Resources": "$records"},
    "query.count 100",
    count=201,
    counting=ONE,
)
style("offset from 1, unsaid", {"skip": INTEGER}, "offset query.skip", size="none 25", counting=ONE)
style(
    "offset from the middle",
    OFFSET,
    "offset query.offset",
    {"total": "$total", "items": "$records"},
    LIMIT,
    arguments={"offset": 30},
    expect={"skipped": 30},
)
style(
    "elasticsearch",
    {"json": record(**{"from": INTEGER, "size": INTEGER})},
    "offset body.from",
    {"_shards": {"total": 5}, "hits": {"total": {"value": "$total"}, "hits": "$records"}},
    "body.size 10",
)
style(
    "nested in the body",
    {"json": record(pagination=record(offset=INTEGER, limit=INTEGER))},
    "offset body.pagination.offset",
    {"data": "$records"},
    "body.pagination.limit 50",
)
style(
    "content-range",
    OFFSET,
    "offset query.offset",
    size=LIMIT,
    headers={"Content-Range": "items {offset}-{end0}/{total}"},
    past_end=416,
    count=200,
)
style(
    "equal records",
    OFFSET | {"offset": described(INTEGER, "Records to skip.")},
    "offset query.offset",
    {"total": "$total", "items": "$records"},
    LIMIT,
    record={"state": "on"},
    expect=REFUSED,
)

# Tokens and links
style(
    "google",
    {"pageToken": STRING, "syncToken": STRING},
    "cursor query.pageToken",
    {
        "etag": "abc12345678",
        "items": "$records",
        "nextPageToken": when_more("$next"),
        "nextSyncToken": {"$if": "more", "else": "sync1234"},
    },
    "none 50",
)
style(
    "aws",
    {"json": record(NextToken=STRING, MaxResults=INTEGER)},
    "cursor body.NextToken",
    {"Things": "$records", "NextToken": when_more("$next")},
    "body.MaxResults 50",
)
style(
    "kubernetes",
    {"continue": STRING, "limit": INTEGER},
    "cursor query.continue",
    {"metadata": {"continue": when_more("$next", ""), "resourceVersion": "1234567890"}, "items": "$records"},
    LIMIT,
)
style(
    "notion",
    {"start_cursor": STRING},
    "cursor query.start_cursor",
    {"results": "$records", "next_cursor": when_more("$next", None), "has_more": "$more"},
    "none 100",
)
style(
    "airtable",
    {"offset": STRING},
    "cursor query.offset",
    {"records": "$records", "offset": when_more("$next")},
    "none 100",
)
style(
    "hubspot",
    {"after": STRING},
    "serial query.after",
    {"results": "$records", "paging": when_more({"next": {"after": "{next}"}})},
    "none 10",
)
style(
    "an offset that is an id",
    {"offset": INTEGER},
    "serial query.offset",
    {"results": "$records", "offset": "$next", "has-more": "$more"},
    "none 20",
)
style(
    "relay",
    {"after": STRING, "before": STRING, "first": INTEGER},
    "cursor query.after",
    {
        "nodes": "$records",
        "pageInfo": {"startCursor": "$self", "endCursor": "$next", "hasNextPage": "$more", "hasPreviousPage": "$later"},
    },
    "query.first 20",
)
style(
    "twitter",
    {"pagination_token": STRING},
    "cursor query.pagination_token",
    {
        "data": "$records",
        "meta": {"result_count": "$count", "previous_token": "$prev", "next_token": when_more("$next")},
    },
    "none 10",
)
style(
    "reddit",
    {"after": STRING, "before": STRING},
    "cursor query.after",
    {"data": {"before": None, "after": when_more("$next", None), "children": "$records"}},
    "none 25",
    count=200,
)
style(
    "an echoed cursor",
    CURSOR,
    "cursor query.cursor",
    {"cursor": "$self", "next": when_more("$next", None), "data": "$records"},
    LIMIT,
)
style(
    "a cursor on every page",
    CURSOR,
    "cursor query.cursor",
    {"cursor": "$next", "total": "$total", "data": "$records"},
    LIMIT,
)
style(
    "an unusual token",
    {"ptr": described(STRING, "The `resume_at` of the previous response.")},
    "cursor query.ptr",
    {"resume_at": when_more("$next"), "data": "$records"},
    "none 7",
    count=30,
)
style(
    "an unnamed token",
    CURSOR,
    "cursor query.cursor",
    {"weiter": when_more("$next"), "data": "$records"},
    "none 7",
    count=30,
)
style("a token in a header", CURSOR, "cursor query.cursor", size=LIMIT, headers={"X-Cursor": when_more("$next")})
style(
    "odata",
    {"$top": INTEGER, "$skip": INTEGER},
    "cursor query.$skiptoken",
    {"value": "$records", "@odata.nextLink": when_more(NEXT_URL)},
    "query.$top 50",
)
style(
    "a link without the filter",
    {"state": STRING},
    "page query.p",
    {"data": "$records", "next": when_more("?p={next}", None)},
    "none 50",
    counting=ONE,
    arguments={"state": "on"},
    keep={"query.state": "on"},
)
style("a bare query", {}, "cursor query.c", {"data": "$records", "next": when_more("{next_query}")}, "none 50")
style(
    "a link from the base",
    {},
    "cursor query.c",
    {"data": "$records", "next_page": when_more({"path": "/things?{next_query}"}, None)},
    "none 50",
    base="/api/1.0",
    route="GET /api/1.0/things",
)
style(
    "fhir",
    {},
    "cursor query.c",
    {
        "id": "bundle-1",
        "total": "$total",
        "link": [{"relation": "self", "url": "{path}"}, when_more({"relation": "next", "url": NEXT_URL})],
        "entry": "$records",
    },
    "none 50",
)
style(
    "hal",
    {},
    "page query.p",
    {"_embedded": {"things": "$records"}, "_links": {"next": when_more({"href": NEXT_URL})}},
    "none 50",
)

# Keys
style(
    "stripe",
    {"starting_after": STRING, "ending_before": STRING},
    "after query.starting_after",
    {"data": "$records", "has_more": "$more"},
    "none 10",
    record={"id": "ch_{down}"},
    counting=BY_ID | {"back": "query.ending_before"},
)
style(
    "since an id",
    {"since": described(INTEGER, "Only return users with an ID greater than this ID.")},
    "after query.since",
    size="none 30",
    counting=BY_ID,
)
style(
    "max_id, inclusive",
    {"max_id": STRING, "since_id": STRING},
    "from query.max_id",
    size="none 20",
    record={"id": "{down}"},
    counting=BY_ID | {"back": "query.since_id"},
)
style(
    "marker", {"marker": STRING, "limit": INTEGER}, "after query.marker", {"servers": "$records"}, LIMIT, counting=BY_ID
)
style(
    "the next id",
    {"start_id": INTEGER},
    "from query.start_id",
    {"data": "$records", "next_id": when_more("$next", None)},
    "none 30",
    counting=BY_ID,
)
style(
    "an echoed key",
    {"after": STRING},
    "after query.after",
    {"after": "$self", "data": "$records"},
    "none 30",
    record={"id": "k{n}"},
    counting=BY_ID,
)
style(
    "docker",
    {"last": STRING, "n": INTEGER},
    "after query.last",
    {"repositories": "$records"},
    "query.n 50",
    record={"id": "r{n}"},
    counting=BY_ID,
)

style(
    "a key that is not the id",
    {"after": STRING},
    "after query.after",
    size="none 50",
    record={"id": "thread", "user_id": "{n}"},
    counting={"key": "user_id"},
)
style(
    "a time in strict order",
    {"before": STRING | {"format": "date-time"}},
    "after query.before",
    {"items": "$records", "has_more": "$more"},
    "none 50",
    record={"pin": {"at": "2031-05-01T10:00:00.{down:06}Z"}},
    counting={"key": "pin.at"},
)

style(
    "one at a time, newest first",
    {"after": STRING, "before": STRING},
    "after query.before",
    size="none 1",
    count=9,
    record={"id": "{down}"},
    counting=BY_ID | {"back": "query.after"},
)
style(
    "two totals",
    OFFSET,
    "offset query.offset",
    {"data": "$records", "count": "$total", "total_count": 9000, "has_more": "$more"},
    LIMIT,
)

# No pages
style("only a size", {"limit": INTEGER}, None, size="query.limit 20")
style("only a size, and all at once", {"limit": INTEGER}, None, size="query.limit 1000", expect={"requests": 1})
style(
    "a time is no key",
    {"since": STRING | {"format": "date-time"}, "offset": described(INTEGER, "The time zone's offset from UTC.")},
    None,
    keep={"query.offset": None, "query.since": None},
    count=100,
    expect={"requests": 1},
)
style("nothing", PAGE, "page query.page", {"total": 0}, LIMIT, count=0)
style("a short list", CURSOR, "cursor query.cursor", {"data": "$records"}, LIMIT, count=7, expect={"requests": 1})

# What cannot be known
style(
    "a cap at the size asked for",
    {"limit": INTEGER},
    None,
    size="query.limit 10 35",
    arguments={"limit": 35},
    expect=REFUSED,
)
style(
    "records in a map",
    CURSOR,
    "cursor query.cursor",
    {"emoji": {"a": "x"}, "next_cursor": when_more("$next", "")},
    LIMIT,
    expect=REFUSED,
)
style("a cap on the only size", {"limit": INTEGER}, None, size="query.limit 20 100", expect=REFUSED)
style("an argument that may page", {"pageSel": INTEGER}, "page query.pageSel", size="none 50", expect=REFUSED)
style("an ignored page", PAGE, None, size="none 50", expect=REFUSED)
style("a flag and no way", {}, None, {"data": "$records", "has_more": True}, "none 7", expect=REFUSED)
style("a total and no way", {}, None, size="none 7", headers={"X-Total-Count": "$total"}, expect=REFUSED)
style(
    "a token and no argument",
    {},
    "cursor query.c",
    {"data": "$records", "next_cursor": when_more("$next")},
    "none 7",
    expect=REFUSED,
)
style(
    "a link to elsewhere",
    {},
    "cursor query.c",
    {"data": "$records", "next": when_more("{elsewhere}/other?{next_query}")},
    "none 7",
    expect=REFUSED,
)
style("a stuck cursor", CURSOR, None, {"data": "$records", "next_cursor": "same"}, "none 7", expect=REFUSED)
style(
    "empty pages for ever",
    CURSOR,
    "cursor query.cursor",
    {"data": [], "next_cursor": "$next"},
    "none 1",
    expect=REFUSED,
)
style("an offset that counts pages", OFFSET, "page query.offset", size="query.limit 7", expect=REFUSED)
style("a page that counts records", PAGE, "offset query.page", size=LIMIT, expect=REFUSED)
style(
    "two lists", PAGE, "page query.page", {"cats": "$others", "dogs": "$records"}, LIMIT, other=RECORD, expect=REFUSED
)
style(
    "a time as the key",
    {"before": STRING | {"format": "date-time"}},
    None,
    {"items": "$records", "has_more": "$more"},
    "none 7",
    expect=REFUSED,
)
for status, failure in [
    (200, {"message": "Slow down"}),
    (200, {"data": [], "error": "Busy"}),
    (200, {"data": [], "status": "OVER_LIMIT"}),
    (200, "Down"),
    (404, {}),
    (403, {}),
]:
    style(
        f"fails with {status} {failure}",
        PAGE,
        "page query.page",
        {"status": "OK", "data": "$records"},
        LIMIT,
        counting=ONE,
        failure={"from": 100, "status": status, "body": failure},
        expect=REFUSED,
    )
