"""The paging of more vendors' APIs. The cases are model-written, and none was recorded from a live API."""

from tests.support.openapi import INTEGER, STRING, record
from tests.support.paging_styles import BY_ID, LIMIT, NEXT_URL, OFFSET, ONE, PAGE, RECORD, REFUSED, described, style
from tests.support.paging_styles import when_more as more

RECORDS = "$records"

style(
    "solr",
    {"start": INTEGER, "rows": INTEGER},
    "offset query.start",
    {
        "responseHeader": {"status": 0, "QTime": 3},
        "response": {"numFound": "$total", "start": "$offset", "docs": RECORDS},
    },
    "query.rows 10",
)
style(
    "solr's cursor",
    {"cursorMark": STRING, "rows": INTEGER},
    "cursor query.cursorMark",
    {"response": {"numFound": "$total", "docs": RECORDS}, "nextCursorMark": "$next"},
    "query.rows 50",
)
style(
    "salesforce",
    {},
    "cursor query.locator",
    {
        "totalSize": "$total",
        "done": more(False, True),
        "nextRecordsUrl": more("{path}?{next_query}"),
        "records": RECORDS,
    },
    "none 100",
)
style(
    "servicenow",
    {"sysparm_offset": INTEGER, "sysparm_limit": INTEGER},
    "offset query.sysparm_offset",
    {"result": RECORDS},
    "query.sysparm_limit 100",
    record={"sys_id": "s{n}"},
)
style(
    "arcgis",
    {"resultOffset": INTEGER, "resultRecordCount": INTEGER},
    "offset query.resultOffset",
    {"fields": [{"name": "OBJECTID"}], "features": RECORDS, "exceededTransferLimit": more(True)},
    "query.resultRecordCount 100",
)
style(
    "mediawiki",
    {"apcontinue": STRING, "aplimit": INTEGER},
    "cursor query.apcontinue",
    {"batchcomplete": "", "continue": more({"apcontinue": "$next", "continue": "-||"}), "query": {"allpages": RECORDS}},
    "query.aplimit 10",
)
style(
    "stack exchange",
    {"page": INTEGER, "pagesize": INTEGER},
    "page query.page",
    {"items": RECORDS, "has_more": "$more", "quota_max": 300, "quota_remaining": 250},
    "query.pagesize 30",
    counting=ONE,
)
style(
    "flickr",
    {"page": INTEGER, "per_page": INTEGER},
    "page query.page",
    {
        "photos": {"page": "$page", "pages": "{pages}", "perpage": "$size", "total": "{total}", "photo": RECORDS},
        "stat": "ok",
    },
    "query.per_page 100",
    counting=ONE,
    past_end="repeat",
)
style(
    "last.fm",
    PAGE,
    "page query.page",
    {
        "topartists": {
            "artist": RECORDS,
            "@attr": {"page": "{page}", "perPage": "{size}", "totalPages": "{pages}", "total": "{total}"},
        }
    },
    "query.limit 50",
    counting=ONE,
)
style(
    "pipedrive",
    {"start": INTEGER, "limit": INTEGER},
    "offset query.start",
    {
        "success": True,
        "data": RECORDS,
        "additional_data": {
            "pagination": {
                "start": "$offset",
                "limit": "$size",
                "more_items_in_collection": "$more",
                "next_start": more("$next"),
            }
        },
    },
    "query.limit 100",
)
style(
    "asana",
    {"offset": STRING, "limit": INTEGER},
    "cursor query.offset",
    {"data": RECORDS, "next_page": more({"offset": "$next", "path": "/things?{next_query}", "uri": NEXT_URL}, None)},
    LIMIT,
)
style(
    "zendesk",
    {"page[after]": STRING, "page[before]": STRING, "page[size]": INTEGER},
    "cursor query.page[after]",
    {"tickets": RECORDS, "meta": {"has_more": "$more", "after_cursor": "$next", "before_cursor": "$self"}},
    "query.page[size] 50",
)
style(
    "intercom",
    {"starting_after": STRING, "per_page": INTEGER},
    "cursor query.starting_after",
    {
        "type": "list",
        "data": RECORDS,
        "total_count": "$total",
        "pages": {
            "type": "pages",
            "page": "$page",
            "total_pages": "$pages",
            "next": more({"page": 2, "starting_after": "$next"}),
        },
    },
    "query.per_page 50",
)
style(
    "facebook",
    {"after": STRING, "before": STRING, "limit": INTEGER},
    "cursor query.after",
    {"data": RECORDS, "paging": {"cursors": {"before": "$self", "after": "$next"}, "next": more(NEXT_URL)}},
    LIMIT,
    short={"2": 0},
)
style(
    "backblaze",
    {"json": record(startFileName=STRING, maxFileCount=INTEGER)},
    "from body.startFileName",
    {"files": RECORDS, "nextFileName": more("$next", None)},
    "body.maxFileCount 100",
    record={"fileName": "f{n}"},
    counting={"key": "fileName"},
)
style(
    "cloudflare",
    {"cursor": STRING},
    "cursor query.cursor",
    {
        "success": True,
        "errors": [],
        "messages": [],
        "result": RECORDS,
        "result_info": {"count": "$count", "cursor": more("$next", "")},
    },
    "none 70",
)
style(
    "algolia",
    {"page": INTEGER, "hitsPerPage": INTEGER},
    "page query.page",
    {"hits": RECORDS, "nbHits": "$total", "page": "$page0", "nbPages": "$pages", "hitsPerPage": "$size"},
    "query.hitsPerPage 20",
)
style(
    "confluence",
    {"start": INTEGER, "limit": INTEGER},
    "offset query.start",
    {
        "results": RECORDS,
        "start": "$offset",
        "limit": "$size",
        "size": "$count",
        "_links": {"base": "{origin}/wiki", "context": "/wiki", "next": more("/things?{next_query}")},
    },
    LIMIT,
    base="/wiki",
    route="GET /wiki/things",
)
style(
    "google's custom search",
    {"start": described(INTEGER, "The index of the first result to return."), "num": INTEGER},
    "offset query.start",
    {
        "queries": {"request": [{"startIndex": "$offset1"}], "nextPage": more([{"startIndex": "$next"}])},
        "searchInformation": {"totalResults": "{total}"},
        "items": RECORDS,
    },
    "query.num 10 10",
    counting=ONE,
)
style(
    "pubmed",
    {"retstart": INTEGER, "retmax": INTEGER},
    "offset query.retstart",
    {
        "esearchresult": {
            "count": "{total}",
            "retmax": "{count}",
            "retstart": "{offset}",
            "idlist": RECORDS,
            "translationset": [],
        }
    },
    "query.retmax 20",
    record="3800{n}",
)
style(
    "kraken",
    {"ofs": described(INTEGER, "Result offset for pagination")},
    "offset query.ofs",
    {"error": [], "result": {"trades": RECORDS, "count": "$total"}},
    "none 50",
)
style(
    "oracle",
    OFFSET,
    "offset query.offset",
    {
        "items": RECORDS,
        "hasMore": "$more",
        "limit": "$size",
        "offset": "$offset",
        "count": "$count",
        "links": [{"rel": "self", "href": "{origin}{path}"}],
    },
    LIMIT,
)
style(
    "oracle's cloud",
    {"page": STRING, "limit": INTEGER},
    "cursor query.page",
    size=LIMIT,
    headers={"opc-next-page": more("$next"), "opc-request-id": "r"},
)
style(
    "matrix",
    {"from": described(STRING, "The token to start returning events from."), "limit": INTEGER},
    "cursor query.from",
    {"start": "$self", "end": more("$next"), "chunk": RECORDS, "state": []},
    "query.limit 10",
)
style(
    "korea's open data",
    {"pageNo": INTEGER, "numOfRows": INTEGER},
    "page query.pageNo",
    {
        "response": {
            "header": {"resultCode": "00", "resultMsg": "OK"},
            "body": {"items": {"item": RECORDS}, "numOfRows": "$size", "pageNo": "$page", "totalCount": "$total"},
        }
    },
    "query.numOfRows 10",
    counting=ONE,
)
style("json-server", {"_start": INTEGER, "_limit": INTEGER}, "offset query._start", size="query._limit 30")
style("socrata", {"$offset": INTEGER, "$limit": INTEGER}, "offset query.$offset", size="query.$limit 100")
style(
    "sonar",
    {"p": described(INTEGER, "1-based page number"), "ps": described(INTEGER, "Page size")},
    "page query.p",
    {
        "paging": {"pageIndex": "$page", "pageSize": "$size", "total": "$total"},
        "things": RECORDS,
        "components": "$others",
    },
    "query.ps 100",
    counting=ONE,
    other=RECORD,
)
style(
    "gerrit",
    {
        "S": described(INTEGER, "Skip the given number of changes"),
        "n": described(INTEGER, "Limit the number of results"),
    },
    "offset query.S",
    size="query.n 25",
)
style(
    "keycloak",
    {
        "first": described(INTEGER, "Pagination offset"),
        "max": described(INTEGER, "Maximum results size (defaults to 100)"),
    },
    "offset query.first",
    size="query.max 100",
)
style(
    "bitbucket server",
    {"start": INTEGER, "limit": INTEGER},
    "offset query.start",
    {"values": RECORDS, "size": "$count", "isLastPage": more(False, True), "nextPageStart": more("$next")},
    LIMIT,
    short={"1": 20},
)
style(
    "shopify",
    {"since_id": INTEGER, "limit": INTEGER},
    "after query.since_id",
    {"products": RECORDS},
    "query.limit 50",
    counting=BY_ID,
)
style(
    "binance",
    {"fromId": described(INTEGER, "Trade id to fetch from"), "limit": INTEGER},
    "from query.fromId",
    size="query.limit 100",
    counting=BY_ID,
)
style(
    "couchdb",
    {"skip": INTEGER, "limit": INTEGER, "startkey": STRING},
    "offset query.skip",
    {"total_rows": "$total", "offset": "$offset", "rows": RECORDS},
    "query.limit 100",
)
style(
    "box",
    {"marker": STRING, "limit": INTEGER},
    "cursor query.marker",
    {"entries": RECORDS, "limit": "$size", "next_marker": more("$next", None), "prev_marker": "$self"},
    "query.limit 100",
)
style(
    "iam",
    {"Marker": STRING, "MaxItems": INTEGER},
    "cursor query.Marker",
    {"Users": RECORDS, "IsTruncated": "$more", "Marker": more("$next")},
    "query.MaxItems 100",
)
style(
    "azure devops",
    {"continuationToken": STRING, "$top": INTEGER},
    "cursor query.continuationToken",
    {"count": "$count", "value": RECORDS},
    "query.$top 100",
    headers={"x-ms-continuationtoken": more("$next")},
)
style(
    "sentry",
    {"cursor": STRING},
    "cursor query.cursor",
    size="none 100",
    headers={
        "Link": more(
            "<" + NEXT_URL + '>; rel="next"; results="true"', "<" + NEXT_URL + '>; rel="next"; results="false"'
        )
    },
)
style(
    "pagerduty",
    OFFSET,
    "offset query.offset",
    {"things": RECORDS, "more": "$more", "total": None, "offset": "$offset"},
    LIMIT,
)
style(
    "zoho",
    {"page": INTEGER, "per_page": INTEGER},
    "page query.page",
    {"data": RECORDS, "info": {"count": "$count", "page": "$page", "more_records": "$more"}},
    "query.per_page 100",
    counting=ONE,
)
style(
    "mailchimp",
    {"offset": INTEGER, "count": INTEGER},
    "offset query.offset",
    {"members": RECORDS, "list_id": "a", "total_items": "$total"},
    "query.count 10",
)
style(
    "deezer",
    {"index": described(INTEGER, "The offset of the first object you want"), "limit": INTEGER},
    "offset query.index",
    {"data": RECORDS},
    LIMIT,
)
style(
    "europepmc",
    {"cursorMark": STRING},
    "cursor query.cursorMark",
    {
        "hitCount": "$total",
        "nextCursorMark": more("$next"),
        "request": {"cursorMark": "$self"},
        "resultList": {"result": RECORDS},
    },
    "none 25",
)
style(
    "crossref",
    {"cursor": STRING, "rows": INTEGER},
    "cursor query.cursor",
    {"status": "ok", "message": {"next-cursor": "$next", "total-results": "$total", "items": RECORDS}},
    "query.rows 20",
)
style(
    "hubspot v1",
    {"vidOffset": INTEGER, "count": INTEGER},
    "serial query.vidOffset",
    {"contacts": RECORDS, "has-more": "$more", "vid-offset": "$next"},
    "query.count 20",
)
style(
    "chargebee",
    {"offset": STRING, "limit": INTEGER},
    "cursor query.offset",
    {"list": RECORDS, "next_offset": more("$next")},
    "query.limit 10",
)
style("a page in Portuguese", {"pagina": INTEGER}, "page query.pagina", {"dados": RECORDS}, "none 15", counting=ONE)
style(
    "tencent",
    {"json": record(Offset=INTEGER, Limit=INTEGER)},
    "offset body.Offset",
    {"Response": {"TotalCount": "$total", "InstanceSet": RECORDS, "RequestId": "r"}},
    "body.Limit 20",
)
style(
    "feishu",
    {"page_token": STRING, "page_size": INTEGER},
    "cursor query.page_token",
    {"code": 0, "msg": "success", "data": {"has_more": "$more", "page_token": more("$next"), "items": RECORDS}},
    "query.page_size 20",
)
style(
    "nvd",
    {"startIndex": INTEGER, "resultsPerPage": INTEGER},
    "offset query.startIndex",
    {"resultsPerPage": "$count", "startIndex": "$offset", "totalResults": "$total", "vulnerabilities": RECORDS},
    "query.resultsPerPage 100",
)
style(
    "plaid",
    {"json": record(options=record(count=INTEGER, offset=INTEGER))},
    "offset body.options.offset",
    {"accounts": [{"account_id": "a"}], "things": RECORDS, "total_things": "$total"},
    "body.options.count 100",
)
style(
    "matrix's next batch",
    {"since": STRING},
    "cursor query.since",
    {"chunk": RECORDS, "next_batch": more("$next")},
    "none 40",
)
style(
    "a token under the argument's name",
    {"resumeFrom": STRING},
    "cursor query.resumeFrom",
    {"items": RECORDS, "resumeFrom": more("$next")},
    "none 40",
)
style(
    "quickbooks",
    {"startPosition": INTEGER, "maxResults": INTEGER},
    "offset query.startPosition",
    {"QueryResponse": {"Customer": RECORDS, "startPosition": "$offset1", "maxResults": "$count"}, "time": "x"},
    "query.maxResults 100",
    counting=ONE,
)

# These need a `Paging`
style(
    "keycloak, undescribed",
    {"first": INTEGER, "max": INTEGER},
    "offset query.first",
    size="query.max 100",
    expect=REFUSED,
)
style(
    "telegram",
    {"offset": described(INTEGER, "Identifier of the first update to be returned."), "limit": INTEGER},
    "from query.offset",
    {"ok": True, "result": RECORDS},
    "query.limit 100",
    record={"update_id": "$n"},
    counting={"key": "update_id"},
    expect=REFUSED,
)
style(
    "vercel",
    {"until": described({"type": "number"}, "Get things created before this JavaScript timestamp."), "limit": INTEGER},
    "serial query.until",
    {"things": RECORDS, "pagination": {"count": "$count", "next": more("$next", None), "prev": None}},
    "query.limit 20",
    expect=REFUSED,
)
style(
    "coinbase",
    {"after": STRING, "before": STRING, "limit": INTEGER},
    "cursor query.after",
    size="query.limit 100",
    headers={"cb-after": "$next", "cb-before": "$self"},
    expect=REFUSED,
)
style("an undescribed p", {"p": INTEGER}, "page query.p", size="none 50", counting=ONE, expect=REFUSED)
style(
    "tenor",
    {"pos": STRING, "limit": INTEGER},
    "cursor query.pos",
    {"results": RECORDS, "next": more("$next", "")},
    "query.limit 20",
    expect=REFUSED,
)
style(
    "mybatis",
    {"current": INTEGER, "size": INTEGER},
    "page query.current",
    {
        "code": 200,
        "data": {"records": RECORDS, "total": "$total", "size": "$size", "current": "$page", "pages": "$pages"},
    },
    "query.size 10",
    counting=ONE,
    expect=REFUSED,
)
style(
    "datatables",
    {"start": INTEGER, "length": INTEGER},
    "offset query.start",
    {"draw": 1, "recordsTotal": 900, "recordsFiltered": "$total", "data": RECORDS},
    "query.length 10",
    expect=REFUSED,
)
style(
    "couchdb's changes",
    {"since": STRING, "limit": INTEGER},
    "cursor query.since",
    {"results": RECORDS, "last_seq": "$next", "pending": more(5, 0)},
    "query.limit 50",
    expect=REFUSED,
)
style(
    "box's events",
    {"stream_position": STRING, "limit": INTEGER},
    "serial query.stream_position",
    {"chunk_size": "$count", "next_stream_position": "$next", "entries": RECORDS},
    "query.limit 100",
    expect=REFUSED,
)
