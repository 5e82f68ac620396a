-- The web requests of each unfinished run, with their results. A delegated task's are its root run's.
CREATE TABLE web_requests (
    run     INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    key     TEXT NOT NULL,  -- a digest; for a fetch, that of its URL
    call    TEXT NOT NULL,  -- the call that made the request
    text    TEXT,           -- the page or the error; NULL until the request has ended
    failed  INTEGER NOT NULL DEFAULT 0,
    public  INTEGER NOT NULL,
    PRIMARY KEY (run, key)
);
