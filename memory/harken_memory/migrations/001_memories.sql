-- Times are Unix seconds.

-- The facts, or the turns, of one scope. Each shelf is indexed apart, so that no search leaves its scopes, no
-- scope's words weigh on another's ranking, and many turns cannot crowd out a fact.
CREATE TABLE shelves (
    id    INTEGER PRIMARY KEY,
    scope TEXT NOT NULL,
    kind  TEXT NOT NULL,
    size  INTEGER NOT NULL,
    UNIQUE (scope, kind)
);

CREATE TABLE threads (
    id     INTEGER PRIMARY KEY AUTOINCREMENT,
    scope  TEXT NOT NULL,
    name   TEXT NOT NULL,
    length INTEGER NOT NULL,
    spoken REAL NOT NULL DEFAULT 0,  -- when it last went on
    UNIQUE (scope, name)
);

CREATE TABLE memories (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    scope      TEXT NOT NULL,
    key        BLOB,              -- what makes two writes the same memory; a fact that is over has none
    kind       TEXT NOT NULL CHECK (kind IN ('fact', 'turn')),
    source     TEXT NOT NULL,
    thread     TEXT,
    speaker    TEXT,
    place      INTEGER,           -- of a turn: neighbours in a thread differ by 1
    time       REAL NOT NULL,
    until      REAL,              -- when it stops, or stopped, being true
    successor  INTEGER REFERENCES memories ON DELETE SET NULL,  -- the newest fact of those that replaced it
    outside    INTEGER NOT NULL,  -- came from text that the owner did not write
    pinned     INTEGER NOT NULL,
    confidence REAL NOT NULL,
    unread     INTEGER NOT NULL,  -- the tries that consolidation has left to look at it
    traits     INTEGER NOT NULL,
    terms      BLOB NOT NULL,
    text       TEXT NOT NULL
);
CREATE UNIQUE INDEX memories_by_key ON memories (scope, key);
CREATE INDEX memories_by_time ON memories (scope, time);
CREATE INDEX memories_by_place ON memories (place) WHERE place IS NOT NULL;
CREATE INDEX memories_by_successor ON memories (successor) WHERE successor IS NOT NULL;
CREATE INDEX memories_facts ON memories (scope, id) WHERE kind = 'fact';
CREATE INDEX memories_pinned ON memories (scope) WHERE pinned;
CREATE INDEX memories_unread ON memories (id) WHERE unread;

-- The turns that a fact was learnt from.
CREATE TABLE origins (
    fact INTEGER NOT NULL REFERENCES memories ON DELETE CASCADE,
    turn INTEGER NOT NULL REFERENCES memories ON DELETE CASCADE,
    PRIMARY KEY (fact, turn)
) WITHOUT ROWID;
CREATE INDEX origins_by_turn ON origins (turn);

CREATE TABLE speakers (
    scope TEXT NOT NULL,
    word  TEXT NOT NULL,  -- a word of the name
    name  TEXT NOT NULL,
    PRIMARY KEY (scope, word, name)
) WITHOUT ROWID;

-- A term is the checksum of a word's stem. A token here is a shelf with a term.
CREATE VIRTUAL TABLE postings USING fts5 (tokens, content = '', detail = none, columnsize = 0, tokenize = ascii);
CREATE TABLE terms (
    shelf    INTEGER NOT NULL,
    term     INTEGER NOT NULL,
    memories INTEGER NOT NULL,
    PRIMARY KEY (shelf, term)
) WITHOUT ROWID;

CREATE TABLE vectors (
    id        INTEGER PRIMARY KEY REFERENCES memories ON DELETE CASCADE,
    shelf     INTEGER NOT NULL,
    code      BLOB NOT NULL,
    sentences BLOB NOT NULL  -- their codes, one after the other
);
CREATE INDEX vectors_by_shelf ON vectors (shelf);
CREATE TABLE unembedded (id INTEGER PRIMARY KEY REFERENCES memories ON DELETE CASCADE);
CREATE TABLE embedded_with (model TEXT NOT NULL);
