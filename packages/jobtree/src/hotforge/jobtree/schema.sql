CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;

-- Functions and classes that workers cannot import. The newest has the highest id.
CREATE TABLE definitions (id INTEGER PRIMARY KEY, names TEXT NOT NULL, data BLOB NOT NULL);

-- A job and its follow-ons form a chain, and all of them have the same parent.
CREATE TABLE jobs (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    needs TEXT NOT NULL,
    parent INTEGER,
    parent_chain INTEGER,
    chain INTEGER NOT NULL,
    state TEXT NOT NULL,              -- waiting, ready, done or failed
    attempts INTEGER NOT NULL DEFAULT 0,
    payload BLOB,                     -- dropped when the job is done
    payload_promises TEXT NOT NULL,
    base INTEGER NOT NULL,            -- the first id among the jobs added along with this one
    result BLOB,
    result_promises TEXT,
    first_spawn INTEGER,              -- the first id among the jobs that this one added
    follow_on INTEGER,
    unfinished INTEGER NOT NULL DEFAULT 0  -- children whose chains are not complete
);

CREATE TABLE attempts (
    job INTEGER NOT NULL,
    attempt INTEGER NOT NULL,
    wall REAL NOT NULL,
    cpu REAL NOT NULL,
    peak INTEGER NOT NULL,
    log TEXT,
    reason TEXT,                      -- null for a success
    message TEXT,
    traceback TEXT,
    error BLOB,
    PRIMARY KEY (job, attempt)
) WITHOUT ROWID;

CREATE TABLE messages (job INTEGER NOT NULL, text TEXT NOT NULL);
