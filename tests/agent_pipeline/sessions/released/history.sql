CREATE TABLE public.agent_formats (
    component text NOT NULL,
    version integer
);
CREATE TABLE public.agent_leases (
    session text NOT NULL COLLATE pg_catalog."C",
    holder text NOT NULL,
    expires double precision NOT NULL
);
CREATE TABLE public.agent_messages (
    session text NOT NULL COLLATE pg_catalog."C",
    "position" integer NOT NULL,
    message text NOT NULL
);
CREATE TABLE public.agent_records (
    id text NOT NULL COLLATE pg_catalog."C",
    session text NOT NULL COLLATE pg_catalog."C",
    record text NOT NULL
);
CREATE TABLE public.agent_sessions (
    id text NOT NULL COLLATE pg_catalog."C",
    owner text,
    length integer NOT NULL,
    start integer NOT NULL,
    state text NOT NULL,
    updated double precision NOT NULL,
    last_write text
);
INSERT INTO public.agent_formats VALUES ('history', 1);
INSERT INTO public.agent_messages VALUES ('waiting', 0, '{"role":"user","parts":[{"type":"text","text":"Pay them all. Grüße 🙂"},{"type":"image","data":"iVBORw0KGgo=","media_type":"image/png"}],"metadata":{"session_owner":"alice"}}');
INSERT INTO public.agent_messages VALUES ('waiting', 1, '{"role":"assistant","parts":[{"type":"tool_call","id":"1","name":"pay","arguments":{"amount":5}},{"type":"tool_call","id":"2","name":"clerk","arguments":{"input":"Pay the rest."}}],"metadata":{"turn_id":"e0284353e8a2d6fbdb6998d7"}}');
INSERT INTO public.agent_messages VALUES ('compacted', 0, '{"role":"user","parts":[{"type":"text","text":"0 word word word word word word word word word word word word word word word word word word word word word word word word word word word word word word "}]}');
INSERT INTO public.agent_messages VALUES ('compacted', 1, '{"role":"assistant","parts":[{"type":"text","text":"ok"}]}');
INSERT INTO public.agent_messages VALUES ('compacted', 2, '{"role":"user","parts":[{"type":"text","text":"1 word word word word word word word word word word word word word word word word word word word word word word word word word word word word word word "}]}');
INSERT INTO public.agent_messages VALUES ('compacted', 3, '{"role":"assistant","parts":[{"type":"text","text":"ok"}]}');
INSERT INTO public.agent_messages VALUES ('compacted', 4, '{"role":"user","parts":[{"type":"text","text":"2 word word word word word word word word word word word word word word word word word word word word word word word word word word word word word word "}]}');
INSERT INTO public.agent_messages VALUES ('compacted', 5, '{"role":"assistant","parts":[{"type":"text","text":"ok"}]}');
INSERT INTO public.agent_messages VALUES ('compacted', 6, '{"role":"user","parts":[{"type":"text","text":"3 word word word word word word word word word word word word word word word word word word word word word word word word word word word word word word "}]}');
INSERT INTO public.agent_messages VALUES ('compacted', 7, '{"role":"assistant","parts":[{"type":"text","text":"ok"}]}');
INSERT INTO public.agent_messages VALUES ('compacted', 8, '{"role":"user","parts":[{"type":"text","text":"4 word word word word word word word word word word word word word word word word word word word word word word word word word word word word word word "}]}');
INSERT INTO public.agent_messages VALUES ('compacted', 9, '{"role":"assistant","parts":[{"type":"text","text":"ok"}]}');
INSERT INTO public.agent_messages VALUES ('compacted', 10, '{"role":"user","parts":[{"type":"text","text":"5 word word word word word word word word word word word word word word word word word word word word word word word word word word word word word word "}]}');
INSERT INTO public.agent_messages VALUES ('compacted', 11, '{"role":"assistant","parts":[{"type":"text","text":"ok"}]}');
INSERT INTO public.agent_messages VALUES ('compacted', 12, '{"role":"user","parts":[{"type":"text","text":"6 word word word word word word word word word word word word word word word word word word word word word word word word word word word word word word "}]}');
INSERT INTO public.agent_messages VALUES ('compacted', 13, '{"role":"assistant","parts":[{"type":"text","text":"ok"}]}');
INSERT INTO public.agent_messages VALUES ('compacted', 14, '{"role":"user","parts":[{"type":"text","text":"7 word word word word word word word word word word word word word word word word word word word word word word word word word word word word word word "}]}');
INSERT INTO public.agent_messages VALUES ('compacted', 15, '{"role":"assistant","parts":[{"type":"text","text":"ok"}]}');
INSERT INTO public.agent_sessions VALUES ('waiting', 'alice', 2, 0, '{"waiting":{"1":null,"2":{"pending":[{"type":"tool_call","id":"b","name":"pay","arguments":{"amount":8}},{"type":"tool_call","id":"d/x","name":"pay","arguments":{"amount":9}}],"saved":{"messages":[{"role":"user","parts":[{"type":"text","text":"Pay the rest."}],"metadata":{"session_owner":"alice"}},{"role":"assistant","parts":[{"type":"tool_call","id":"a","name":"pay","arguments":{"amount":7}},{"type":"tool_call","id":"b","name":"pay","arguments":{"amount":8}},{"type":"tool_call","id":"d","name":"deep","arguments":{"input":"Pay nine."}}],"metadata":{"turn_id":"d603f9b5017fee5ae59ecd5d"}},{"role":"tool","parts":[{"type":"tool_result","call_id":"a","content":"paid 7","is_error":false}]}],"state":{"spent":["a","b","d","d/x"],"waiting":{"b":null,"d":{"pending":[{"type":"tool_call","id":"x","name":"pay","arguments":{"amount":9}}],"saved":{"messages":[{"role":"user","parts":[{"type":"text","text":"Pay nine."}],"metadata":{"session_owner":"alice"}},{"role":"assistant","parts":[{"type":"tool_call","id":"l","name":"look","arguments":{}},{"type":"tool_call","id":"x","name":"pay","arguments":{"amount":9}}],"metadata":{"turn_id":"abf32dea272ca75f816fa08c"}},{"role":"tool","parts":[{"type":"tool_result","call_id":"l","content":"seen","is_error":false}]}],"state":{"spent":["x"],"waiting":{"x":null}}}}}}}}},"spent":["1","2","2/a","2/b","2/d/x"]}', 1798353501.870108, '9d6a838fd558b158');
INSERT INTO public.agent_sessions VALUES ('compacted', NULL, 16, 11, '{"summary":{"text":"They counted.","end":11},"start":11}', 1798353501.927721, '4fcb1a76e6813d42');
ALTER TABLE ONLY public.agent_formats
    ADD CONSTRAINT agent_formats_pkey PRIMARY KEY (component);
ALTER TABLE ONLY public.agent_leases
    ADD CONSTRAINT agent_leases_pkey PRIMARY KEY (session);
ALTER TABLE ONLY public.agent_messages
    ADD CONSTRAINT agent_messages_pkey PRIMARY KEY (session, "position");
ALTER TABLE ONLY public.agent_records
    ADD CONSTRAINT agent_records_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.agent_sessions
    ADD CONSTRAINT agent_sessions_pkey PRIMARY KEY (id);
CREATE INDEX agent_records_session ON public.agent_records USING btree (session);
CREATE INDEX agent_sessions_owner ON public.agent_sessions USING btree (owner, id);
ALTER TABLE ONLY public.agent_messages
    ADD CONSTRAINT agent_messages_session_fkey FOREIGN KEY (session) REFERENCES public.agent_sessions(id) ON DELETE CASCADE;
