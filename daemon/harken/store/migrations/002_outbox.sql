-- How far each surface has come. It goes with its heartbeat, so one that is removed and put back starts afresh.
CREATE TABLE surfaces (
    name       TEXT PRIMARY KEY REFERENCES heartbeats ON DELETE CASCADE,
    address    TEXT NOT NULL,           -- a digest of where it sends to
    seen       INTEGER NOT NULL,        -- the last notice that was considered for it
    not_before REAL NOT NULL DEFAULT 0  -- the other side asked for this wait
) WITHOUT ROWID;

-- What a surface has yet to send. Of what it has sent only failures stay, for their recoveries to find.
CREATE TABLE outbox (
    surface TEXT NOT NULL REFERENCES surfaces ON DELETE CASCADE,
    notice  INTEGER NOT NULL REFERENCES notices ON DELETE CASCADE,
    state   TEXT NOT NULL CHECK (state IN ('new', 'held', 'standby', 'queued', 'sending', 'sent')),
    message TEXT,                     -- the id of the message that carries it, fixed before the first try
    waited  REAL NOT NULL DEFAULT 0,  -- waking seconds for which it has been held
    PRIMARY KEY (notice, surface)
) WITHOUT ROWID;
CREATE INDEX outbox_by_state ON outbox (surface, state, message);
