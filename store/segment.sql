-- Version 1 of a profile's segment. Times are nanoseconds from the profile's time zero. Columns
-- carry the names and enum values of store/model.h; 0 means none. A column that is a string_id
-- there refers to string(id).

-- Every segment has the tables down to `property` in full, as they were at its last commit.

CREATE TABLE profile (
    origin_ns INTEGER NOT NULL,
    wall_origin_ns INTEGER NOT NULL,
    trace_wall_ns INTEGER NOT NULL,
    finished INTEGER NOT NULL -- 0 while it is being recorded, or if the recorder died
);

CREATE TABLE string (id INTEGER PRIMARY KEY, text TEXT NOT NULL);

CREATE TABLE process (
    id INTEGER PRIMARY KEY,
    host INTEGER, name INTEGER, pid INTEGER, started_ns INTEGER,
    rank INTEGER -- -1 for none
);

CREATE TABLE thread (id INTEGER PRIMARY KEY, process INTEGER, tid INTEGER, name INTEGER);

CREATE TABLE device (
    id INTEGER PRIMARY KEY,
    number INTEGER, rank INTEGER,
    host INTEGER, uuid INTEGER, name INTEGER, vendor INTEGER,
    compute_major INTEGER, compute_minor INTEGER,
    multiprocessors INTEGER, clock_khz INTEGER,
    threads_per_multiprocessor INTEGER, registers_per_multiprocessor INTEGER,
    shared_bytes_per_multiprocessor INTEGER, memory_bytes INTEGER
);

CREATE TABLE frame (
    id INTEGER PRIMARY KEY,
    caller INTEGER, kind INTEGER, name INTEGER, file INTEGER, line INTEGER
);

CREATE TABLE shape (
    id INTEGER PRIMARY KEY,
    grid_x INTEGER, grid_y INTEGER, grid_z INTEGER,
    block_x INTEGER, block_y INTEGER, block_z INTEGER,
    registers INTEGER, shared_bytes INTEGER
);

CREATE TABLE caveat (
    id INTEGER PRIMARY KEY,
    code TEXT NOT NULL, message TEXT NOT NULL, count INTEGER NOT NULL
);

CREATE TABLE property (key TEXT PRIMARY KEY, value TEXT NOT NULL);

-- The rows of the tables below lie in one segment each.

CREATE TABLE code_object (id INTEGER PRIMARY KEY, checksum INTEGER, image BLOB);

CREATE TABLE time_window (
    id INTEGER PRIMARY KEY,
    start_ns INTEGER, end_ns INTEGER,
    pause_ns INTEGER, slowdown_ns INTEGER,
    activities INTEGER, spans INTEGER
);

CREATE TABLE coverage (
    window_id INTEGER, start_ns INTEGER, end_ns INTEGER,
    process INTEGER, device INTEGER, kind INTEGER
);

CREATE TABLE stall_total (
    window_id INTEGER, device INTEGER, kernel INTEGER, reason INTEGER,
    samples INTEGER, not_issued INTEGER,
    PRIMARY KEY (window_id, device, kernel, reason)
) WITHOUT ROWID;

-- A row stands for samples * weight.
CREATE TABLE stall_sample (
    window_id INTEGER, device INTEGER, kernel INTEGER, reason INTEGER,
    samples INTEGER, not_issued INTEGER,
    offset INTEGER, code INTEGER, stack INTEGER, instruction INTEGER, file INTEGER, line INTEGER,
    weight REAL
);
CREATE INDEX stall_sample_by_window ON stall_sample (window_id);

CREATE TABLE counter_sample (
    window_id INTEGER, time_ns INTEGER, device INTEGER, name INTEGER, unit INTEGER, value REAL
);
CREATE INDEX counter_sample_by_window ON counter_sample (window_id);

CREATE TABLE memory_event (
    window_id INTEGER, time_ns INTEGER, device INTEGER,
    bytes INTEGER, allocated_bytes INTEGER, reserved_bytes INTEGER
);
CREATE INDEX memory_event_by_window ON memory_event (window_id);

CREATE TABLE kernel_metric (
    window_id INTEGER, device INTEGER, launch_number INTEGER,
    kernel INTEGER, section INTEGER, name INTEGER, unit INTEGER, text INTEGER,
    value REAL
);

-- Activities and spans, packed as store/block.h says. profile_connect() unpacks them as:
--
--   activity (id, window_id, start_ns, end_ns, correlation, bytes, stream, process, device, name,
--             attributes, shape, launch, kind, direction, memory, in_graph)
--   span (id, window_id, start_ns, end_ns, correlation, thread, name, attributes, stack, parent,
--         kind, carried)
--
-- There `id` is unique in the profile, and `launch` and `parent` hold a span's id, or 0.
CREATE TABLE block (
    window_id INTEGER,
    kind INTEGER,     -- 0: activities, 1: spans
    number INTEGER,   -- from 0, within its window and kind
    start_ns INTEGER, -- the earliest start in it
    end_ns INTEGER,   -- the latest end
    devices INTEGER,  -- bit (id % 63) is set for each device in it
    records BLOB
);
CREATE UNIQUE INDEX block_by_place ON block (window_id, kind, number, start_ns, end_ns, devices);
