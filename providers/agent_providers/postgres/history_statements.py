"""The statements of a turn. Each serves all the sessions in the JSON list `:given` at once.

They lock rows in the order of the sessions' names, so that two of them never wait for each other.
"""

_LEASES = """
WITH given AS (
    SELECT * FROM json_to_recordset(CAST(:given AS json))
    AS given (session text COLLATE "C", holder text, lease double precision, gone text, stalled text)
)
"""
_HELD = """,
held AS (SELECT given.* FROM agent_leases l JOIN given USING (session, holder) ORDER BY l.session FOR UPDATE OF l)
"""
_CLAIM = """
INSERT INTO agent_leases AS l SELECT session, holder, :now + lease FROM given ORDER BY session
ON CONFLICT (session) DO UPDATE SET holder = excluded.holder, expires = excluded.expires
WHERE (
    SELECT l.holder IN (g.holder, g.gone) OR (l.holder = g.stalled AND l.expires < :now)
    FROM given g WHERE g.session = l.session
)
RETURNING l.session
"""
_RENEW = "UPDATE agent_leases l SET expires = :now + lease FROM held WHERE l.session = held.session RETURNING l.session"
_RELEASE = "DELETE FROM agent_leases l USING held WHERE l.session = held.session RETURNING l.session"
LEASE_CHANGES = {"claim": _LEASES + _CLAIM, "renew": _LEASES + _HELD + _RENEW, "release": _LEASES + _HELD + _RELEASE}

LOAD = """
SELECT s.id, found.* FROM agent_sessions s, LATERAL (
    SELECT -1 AS position, s.state, s.owner UNION ALL
    SELECT position, message, NULL FROM agent_messages WHERE session = s.id AND position >= s.start
) AS found
WHERE s.id = ANY (ARRAY(SELECT json_array_elements_text(CAST(:given AS json))))
"""

# FOR SHARE makes a takeover wait for this write.
APPEND = """
WITH given AS (
    SELECT * FROM json_to_recordset(CAST(:given AS json)) AS given (
        id text, filed_under text, settled text,
        session text, holder text, owner text, start integer, state text, messages text[]
    )
),
held AS (SELECT id FROM agent_leases l JOIN given USING (session, holder) ORDER BY l.session FOR SHARE OF l),
allowed AS (SELECT * FROM given WHERE holder IS NULL OR id IN (SELECT id FROM held)),
receipts AS (INSERT INTO agent_records SELECT id, filed_under, '{}' FROM allowed ON CONFLICT DO NOTHING RETURNING id),
tidied AS (DELETE FROM agent_records WHERE id = ANY (ARRAY(SELECT settled FROM given))),
upserted AS (
    INSERT INTO agent_sessions AS s (id, owner, length, start, state, updated, last_write)
    SELECT session, owner, cardinality(messages), coalesce(start, 0), coalesce(state, '{}'), :now, id
    FROM allowed JOIN receipts USING (id) ORDER BY session
    ON CONFLICT (id) DO UPDATE SET
        owner = CASE WHEN s.length = 0 THEN excluded.owner ELSE s.owner END, length = s.length + excluded.length,
        (start, state) = (
            SELECT coalesce(g.start, s.start), coalesce(g.state, s.state) FROM given g WHERE session = s.id
        ),
        updated = excluded.updated, last_write = excluded.last_write
    RETURNING last_write AS id, length
),
added AS (
    INSERT INTO agent_messages SELECT session, length - cardinality(messages) + number - 1, message
    FROM upserted JOIN given USING (id), unnest(messages) WITH ORDINALITY AS listed (message, number)
)
SELECT id FROM allowed UNION ALL SELECT id FROM agent_records WHERE id = ANY (ARRAY(SELECT id FROM given))
"""
