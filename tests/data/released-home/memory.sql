PRAGMA auto_vacuum = 0;
PRAGMA application_id = 0;
PRAGMA user_version = 1;
BEGIN;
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
INSERT INTO shelves VALUES (1, 'user', 'fact', 2);
INSERT INTO shelves VALUES (2, 'user', 'turn', 2);
INSERT INTO threads VALUES (1, 'user', '1', 1, 1799535371.1340466);
INSERT INTO threads VALUES (2, 'user', '2', 1, 1799535371.4976327);
INSERT INTO memories VALUES (1, 'user', X'119b6946ef688474a1c326489be0417e', 'fact', 'the owner', NULL, NULL, NULL, 1799535369.509336, NULL, NULL, 0, 0, 1.0, 3, 0, X'7ce660cfd140be0d21ee9ad0b2d7868e', 'The owner drinks green tea.');
INSERT INTO memories VALUES (2, 'user', X'04d889d7a106b8c947a3850f5a31554a', 'fact', 'run 1', '1', NULL, NULL, 1799535371.0799463, NULL, NULL, 0, 0, 1.0, 3, 0, X'7ce660cf0b48f0cb69cc4091', 'The owner keeps bees.');
INSERT INTO memories VALUES (3, 'user', X'74be46d6a2f3855e77ed3a34f3614fd4', 'turn', 'run 1', '1', 'owner', 268435456, 1799535371.1340466, NULL, NULL, 0, 0, 1.0, 3, 32768, X'04990878f2bb70e321ee9ad0b2d7868e', 'Case undo with green tea');
INSERT INTO memories VALUES (4, 'user', X'71dd55be8ae82d644c473522c67bfbc3', 'turn', 'run 2', '2', 'owner', 536870912, 1799535371.4976327, NULL, NULL, 0, 0, 1.0, 3, 0, X'049908784c6605c9', 'Case grant');
INSERT INTO origins VALUES (2, 3);
DELETE FROM postings_data;
INSERT INTO postings_data VALUES (1, X'040d');
INSERT INTO postings_data VALUES (10, X'000000000104040004010101020101030101040101');
INSERT INTO postings_data VALUES (137438953473, X'000000300b30317838653836643762320103086366363065363763010308643039616565323101040662653430643101040d0b0b');
INSERT INTO postings_data VALUES (274877906945, X'000000260b303178393134306363363902030863626630343830620204076636306536376302040d0b');
INSERT INTO postings_data VALUES (412316860417, X'000000320b303278373830383939303403030838653836643762320303086430396165653231030308653337306262663203040d0b0b');
INSERT INTO postings_data VALUES (549755813889, X'0000001c0b3032783738303839393034040308633930353636346304040d');
DELETE FROM postings_idx;
INSERT INTO postings_idx VALUES (1, X'', 2);
INSERT INTO postings_idx VALUES (2, X'', 2);
INSERT INTO postings_idx VALUES (3, X'', 2);
INSERT INTO postings_idx VALUES (4, X'', 2);
DELETE FROM postings_config;
INSERT INTO postings_config VALUES ('version', 4);
INSERT INTO terms VALUES (1, 230572241, 1);
INSERT INTO terms VALUES (1, 2391201714, 1);
INSERT INTO terms VALUES (1, 2436942953, 1);
INSERT INTO terms VALUES (1, 3421521931, 1);
INSERT INTO terms VALUES (1, 3479234172, 2);
INSERT INTO terms VALUES (1, 3499814433, 1);
INSERT INTO terms VALUES (2, 2013829380, 2);
INSERT INTO terms VALUES (2, 2391201714, 1);
INSERT INTO terms VALUES (2, 3372574284, 1);
INSERT INTO terms VALUES (2, 3499814433, 1);
INSERT INTO terms VALUES (2, 3815816178, 1);
INSERT INTO unembedded VALUES (1);
INSERT INTO unembedded VALUES (2);
INSERT INTO unembedded VALUES (3);
INSERT INTO unembedded VALUES (4);
DELETE FROM sqlite_sequence;
INSERT INTO sqlite_sequence VALUES ('memories', 4);
INSERT INTO sqlite_sequence VALUES ('threads', 2);
COMMIT;
