-- Version 1 of the catalogue.
CREATE TABLE profile (
    name TEXT PRIMARY KEY,
    folder TEXT NOT NULL UNIQUE, -- under profiles/
    format TEXT NOT NULL,
    source TEXT NOT NULL,
    mode INTEGER NOT NULL,
    created_ns INTEGER NOT NULL,
    named INTEGER NOT NULL, -- the user chose the name
    identity TEXT,          -- which files an import read
    fingerprint TEXT,       -- their state then
    replaced_by TEXT        -- the name it had until its files changed and were imported again
);
