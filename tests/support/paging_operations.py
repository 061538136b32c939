"""More operations of the corpus as paging cases. They are model-written, and none was recorded from a live API."""

from tests.support.paging_styles import BY_ID, LIMIT, NEXT_URL, ONE, RECORD, STYLES, style
from tests.support.paging_styles import when_more as more


def real(document, operation, arguments, position, body="$records", size=None, **server):
    style(name := f"{document} {operation}", {}, position, body, size, arguments=arguments, **server)
    STYLES[name] |= {"document": document, "operation": operation}


RECORDS, REPO = "$records", {"owner": "a", "repo": "b"}
RISING, FALLING = {"id": "{n}", "name": "Name {n}"}, {"id": "{down}", "name": "Name {n}"}
SLACK_PAGING = {"count": "$size", "page": "$page", "pages": "$pages", "total": "$total"}

real(
    "bbci.co.uk.yaml",
    "Get_Programmes AtoZ search_",
    {
        "letter": "a0-9",
        "rights": "web",
        "page": 1,
        "per_page": 20,
        "initial_child_count": 1,
        "sort": "title",
        "sort_direction": "asc",
        "availability": "all",
    },
    "page query.page",
    {
        "version": "1.0",
        "atoz_programmes": {
            "character": "a",
            "count": "$total",
            "page": "$page",
            "per_page": "$size",
            "elements": RECORDS,
        },
    },
    "query.per_page 20",
    counting=ONE,
)
real(
    "digitallinguistics.io.yaml",
    "getLanguages",
    {},
    "cursor header.continuation",
    size="header.maxitemcount 50",
    headers={"dlx-continuation": more("$next"), "dlx-item-count": "$count"},
)
real(
    "discord.json",
    "get_entitlements",
    {"application_id": "1"},
    "after query.after",
    size=LIMIT,
    record=RISING,
    counting=BY_ID | {"back": "query.before"},
)
real(
    "discord.json",
    "list_guild_bans",
    {"guild_id": "1"},
    "after query.after",
    size=LIMIT,
    record={"reason": None, "user": RISING},
    counting={"key": "user.id", "back": "query.before"},
)
real(
    "discord.json",
    "list_guild_audit_log_entries",
    {"guild_id": "1"},
    "after query.before",
    {"audit_log_entries": RECORDS, "users": "$others", "webhooks": [], "threads": []},
    "query.limit 50",
    record=FALLING,
    other=RISING,
    counting=BY_ID | {"back": "query.after"},
)
real(
    "discord.json",
    "guild_search",
    {"guild_id": "1"},
    "offset query.offset",
    {"messages": RECORDS, "doing_deep_historical_index": False, "total_results": "$total", "members": "$others"},
    "query.limit 25 25",
    record=[RISING],
    other=RISING,
)
real(
    "discord.json",
    "get_answer_voters",
    {"channel_id": "1", "message_id": "2", "answer_id": 1},
    "after query.after",
    {"users": RECORDS},
    LIMIT,
    record=RISING,
    counting=BY_ID,
)
real(
    "figma.yaml",
    "getFileVersions",
    {"file_key": "k"},
    "after query.before",
    {"versions": RECORDS, "pagination": {"prev_page": "{origin}{path}?after={first_key}", "next_page": more(NEXT_URL)}},
    "query.page_size 30 50",
    record=FALLING,
    counting=BY_ID,
)
real(
    "figma.yaml",
    "getLibraryAnalyticsComponentActions",
    {"file_key": "k", "group_by": "team"},
    "cursor query.cursor",
    {"rows": RECORDS, "next_page": "$more", "cursor": more("$next")},
    "none 60",
    record={"week": "2024-01-01", "insertions": "$n"},
)
real(
    "gitea.io.yaml",
    "GetTree",
    REPO | {"sha": "c"},
    "page query.page",
    {"page": "$page", "sha": "c", "total_count": "$total", "tree": RECORDS, "truncated": True, "url": "{origin}{path}"},
    "query.per_page 100",
    record={"path": "f{n}"},
    counting=ONE,
)
real(
    "gitea.io.yaml",
    "repoSearch",
    {},
    "page query.page",
    {"ok": True, "data": RECORDS},
    "query.limit 30 50",
    headers={"X-Total-Count": "$total"},
    counting=ONE,
)
real("gitea.io.yaml", "repoListReleases", REPO, "page query.page", size="query.limit 30 50", counting=ONE, count=90)
real(
    "gitea.io.yaml",
    "issueGetComments",
    REPO | {"index": 1},
    None,
    count=50,
    keep={"query.before": None, "query.since": None},
)
real(
    "musixmatch.com.yaml",
    "get_album_tracks_get",
    {"album_id": "1"},
    "page query.page",
    {
        "message": {
            "header": {"status_code": 200, "execute_time": 0.01, "available": "$total"},
            "body": {"track_list": RECORDS},
        }
    },
    "query.page_size 10",
    record={"track": {"track_id": "$n"}},
    counting=ONE,
)
real(
    "openai.yaml",
    "listPaginatedFineTuningJobs",
    {},
    "after query.after",
    {"object": "list", "data": RECORDS, "has_more": "$more"},
    "query.limit 20",
    record={"id": "ftjob-{down}"},
    counting=BY_ID,
)
real(
    "paypal-invoicing.json",
    "templates.list",
    {},
    "page query.page",
    {
        "addresses": "$others",
        "emails": [],
        "templates": RECORDS,
        "links": [{"rel": "self", "href": "{origin}{path}?{self_query}"}],
    },
    "query.page_size 20",
    other=RECORD,
    counting=ONE,
)
real(
    "rbaskets.in.yaml",
    "GET /api/baskets/{name}/requests",
    {"name": "b"},
    "offset query.skip",
    {"requests": RECORDS, "count": "$total", "total_count": 3023, "has_more": "$more"},
    "query.max 20",
    record={"date": "$n"},
)
real(
    "slack.json",
    "files_list",
    {},
    "page query.page",
    {"ok": True, "files": RECORDS, "paging": SLACK_PAGING},
    "query.count 100",
    counting=ONE,
    past_end="repeat",
)
real(
    "slack.json",
    "search_messages",
    {"token": "t", "query": "q"},
    "page query.page",
    {
        "ok": True,
        "query": "q",
        "messages": {
            "total": "$total",
            "matches": RECORDS,
            "paging": SLACK_PAGING,
            "pagination": {"first": "$offset1", "page": "$page", "page_count": "$pages", "total_count": "$total"},
        },
    },
    "query.count 20",
    counting=ONE,
)
real(
    "slack.json",
    "files_info",
    {},
    "cursor query.cursor",
    {
        "ok": True,
        "file": {"id": "F1", "channels": ["C1"]},
        "comments": RECORDS,
        "response_metadata": {"next_cursor": more("$next", "")},
    },
    "query.limit 50",
)
real(
    "squareup.com.yaml",
    "ListPayments",
    {"location_id": "l"},
    "cursor query.batch_token",
    size="query.limit 100",
    headers={"Link": more(f"<{NEXT_URL}>;rel='next'")},
)
real(
    "together.yaml",
    "listTrainingSessions",
    {},
    "cursor query.after",
    {"data": RECORDS, "meta": {"limit": "$size", "has_more": "$more", "next_cursor": more("$next", "")}},
    "query.limit 20",
)
real(
    "twilio-studio.yaml",
    "ListExecution",
    {"FlowSid": "FW" + "0" * 32},
    "cursor query.PageToken",
    {
        "executions": RECORDS,
        "meta": {
            "key": "executions",
            "page": "$page0",
            "page_size": "$size",
            "next_page_url": more(NEXT_URL, None),
            "url": "{origin}{path}",
        },
    },
    "query.PageSize 50",
)
real(
    "woosmap/index.yml",
    "storeSearch",
    {},
    "page query.page",
    {"type": "FeatureCollection", "features": RECORDS, "pagination": {"page": "$page", "pageCount": "$pages"}},
    "query.stores_by_page 100",
    counting=ONE,
    past_end=404,
)
real(
    "woosmap/index.yml",
    "listZones",
    {},
    "offset query.offset",
    {"zones": RECORDS, "status": "ok"},
    "query.limit 10 50",
    record={"zone_id": "z{n}"},
)
real(
    "xero-files.yaml",
    "getFiles",
    {"xero-tenant-id": "t"},
    "page query.page",
    {"TotalCount": "$total", "Page": "$page", "PerPage": "$size", "Items": RECORDS},
    "query.pagesize 50",
    counting=ONE,
)
real(
    "zoom.us.yaml",
    "dashboardIM",
    {"from": "2024-01-01", "to": "2024-01-31"},
    "cursor query.next_page_token",
    {
        "from": "2024-01-01",
        "to": "2024-01-31",
        "next_page_token": more("$next", ""),
        "page_count": "$pages",
        "page_size": "$size",
        "total_records": "$total",
        "users": RECORDS,
    },
    "query.page_size 30",
)
real(
    "zoom.us.yaml",
    "reportMeetingParticipants",
    {"meetingId": 1},
    "cursor query.next_page_token",
    {"next_page_token": more("$next", ""), "page_count": 1, "total_records": "$count", "participants": RECORDS},
    "query.page_size 30",
)
real(
    "callfire.com.yaml",
    "getContactHistory",
    {"id": 1},
    "offset query.offset",
    {"id": 1, "calls": RECORDS, "texts": []},
    "query.limit 100",
)
real("callfire.com.yaml", "findNumbersLocal", {}, None, {"items": RECORDS}, "query.limit 100", count=37)
real(
    "discord.json",
    "list_my_guilds",
    {},
    "after query.after",
    size="query.limit 100",
    record=RISING,
    counting=BY_ID | {"back": "query.before"},
    count=200,
)
real(
    "discord.json",
    "list_guild_scheduled_event_users",
    {"guild_id": "1", "guild_scheduled_event_id": "2"},
    "after query.after",
    size="query.limit 100",
    record={"guild_scheduled_event_id": "2", "user_id": "{n}", "user": RISING},
    counting={"key": "user_id", "back": "query.before"},
)
real(
    "figma.yaml",
    "getCommentReactions",
    {"file_key": "k", "comment_id": "1"},
    "cursor query.cursor",
    {"reactions": RECORDS, "pagination": {"next_page": more(NEXT_URL)}},
    "none 30",
    record={"emoji": "e{n}", "user": {"id": "1"}},
)
real("gitea.io.yaml", "issueSearchIssues", {}, "page query.page", size="none 10", counting=ONE)
real("oai-2.0-petstore-expanded.yaml", "findPets", {}, None, size="query.limit 20")
real(
    "openai.yaml",
    "list-audit-logs",
    {},
    "after query.after",
    {"object": "list", "data": RECORDS, "first_id": "$first_key", "last_id": "$last_key", "has_more": "$more"},
    "query.limit 20",
    record=FALLING,
    counting=BY_ID | {"back": "query.before"},
)
real(
    "slack.json",
    "team_accessLogs",
    {"token": "t"},
    "page query.page",
    {"ok": True, "logins": RECORDS, "paging": SLACK_PAGING},
    "query.count 100",
    counting=ONE,
    record={"user_id": "U1", "date_first": "$n"},
    keep={"query.before": None},
)
real(
    "slack.json",
    "conversations_members",
    {},
    "cursor query.cursor",
    {"ok": True, "members": RECORDS, "response_metadata": {"next_cursor": more("$next", "")}},
    "query.limit 100",
    record="U{n}",
)
real(
    "squareup.com.yaml",
    "ListCustomers",
    {},
    "cursor query.cursor",
    {"customers": RECORDS, "cursor": more("$next")},
    "none 100",
    count=200,
)
real(
    "woosmap/index.yml",
    "localitiesNearby",
    {"types": "beach", "location": "1,2"},
    "page query.page",
    {"results": RECORDS, "pagination": {"next_page": more("$next", None), "previous_page": None}},
    "query.limit 10 30",
    counting=ONE,
)
real(
    "zoom.us.yaml",
    "groupMembers",
    {"groupId": "1"},
    "page query.page_number",
    {
        "page_count": "$pages",
        "page_number": "$page",
        "page_size": "$size",
        "total_records": "$total",
        "members": RECORDS,
    },
    "query.page_size 30",
    counting=ONE,
    past_end="repeat",
)
real(
    "mashape.com-geodb.yaml",
    "getCountriesUsingGET",
    {},
    "offset query.offset",
    {"data": RECORDS, "metadata": {"currentOffset": "$offset", "totalCount": "$total"}},
    "query.limit 5 10",
)
