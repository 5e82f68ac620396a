-- The threads that the owner has a part in, which are few among those of quiet runs, and when each last went on.
CREATE TABLE conversations (
    thread INTEGER PRIMARY KEY REFERENCES threads ON DELETE CASCADE,
    last   REAL NOT NULL
);
CREATE INDEX conversations_by_time ON conversations (last);
CREATE TRIGGER notice_in_conversation AFTER INSERT ON notices BEGIN
    INSERT INTO conversations VALUES (new.thread, new.created) ON CONFLICT DO UPDATE SET last = max(last, new.created);
END;
CREATE TRIGGER message_in_conversation AFTER INSERT ON wakes WHEN new.trigger = 'owner' BEGIN
    INSERT INTO conversations VALUES (new.thread, new.created) ON CONFLICT DO UPDATE SET last = max(last, new.created);
END;

CREATE INDEX notices_open_by_thread ON notices (thread) WHERE open;
CREATE INDEX runs_by_time ON runs (created);
CREATE INDEX runs_failed ON runs (id) WHERE state = 'failed';
CREATE INDEX runs_of_owner ON runs (id) WHERE trigger = 'owner';

-- What each run's model calls used, side calls included.
CREATE TABLE costs (
    run     INTEGER PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
    tokens  INTEGER NOT NULL,
    dollars REAL  -- NULL while no price is known
);
CREATE INDEX jobs_by_routine ON jobs (routine, due) WHERE routine IS NOT NULL;
CREATE INDEX skills_in_order ON skills (name, rank, path, routine);
CREATE INDEX wakes_by_path ON wakes (json_extract(facts, '$.path')) WHERE trigger = 'files';
CREATE INDEX wakes_by_message ON wakes (json_extract(facts, '$.message_id')) WHERE trigger = 'mail';
