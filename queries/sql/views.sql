-- What query_sql can read. These names and columns are a public contract, documented in
-- docs/sql.md; the tables under them are not. Add columns and views; never rename or remove one.

-- Copies of what is looked up for every row: a subquery on a virtual table costs far more.
CREATE TEMP TABLE device_key (id INTEGER PRIMARY KEY, number INTEGER, rank INTEGER);
INSERT INTO device_key SELECT id, number, nullif(rank, -1) FROM device;

CREATE TEMP TABLE thread_key (id INTEGER PRIMARY KEY, rank INTEGER);
INSERT INTO thread_key SELECT t.id, nullif(p.rank, -1) FROM thread t JOIN process p ON p.id = t.process;

CREATE TEMP TABLE shape_size (
    id INTEGER PRIMARY KEY,
    blocks INTEGER, block_threads INTEGER, registers INTEGER, shared_bytes INTEGER
);
INSERT INTO shape_size SELECT
    id, nullif(grid_x * grid_y * grid_z, 0), nullif(block_x * block_y * block_z, 0),
    nullif(registers, 0), shared_bytes
FROM shape;

CREATE TEMP VIEW activities AS SELECT
    a.id, a.start_ns, a.end_ns, a.end_ns - a.start_ns AS duration_ns,
    CASE a.kind WHEN 0 THEN 'kernel' WHEN 1 THEN 'copy' WHEN 2 THEN 'memset'
        WHEN 3 THEN 'communication' WHEN 4 THEN 'render_stage' WHEN 5 THEN 'graph' END AS kind,
    text_of(a.name) AS name,
    (SELECT number FROM device_key WHERE id = a.device) AS device,
    (SELECT rank FROM device_key WHERE id = a.device) AS rank,
    a.stream, nullif(a.launch, 0) AS launch_id, nullif(a.correlation, 0) AS correlation,
    a.in_graph, nullif(a.bytes, 0) AS bytes,
    CASE a.direction WHEN 1 THEN 'host_to_device' WHEN 2 THEN 'device_to_host'
        WHEN 3 THEN 'device_to_device' WHEN 4 THEN 'peer' WHEN 5 THEN 'host_to_host'
        END AS direction,
    CASE a.memory WHEN 1 THEN 'pageable' WHEN 2 THEN 'pinned' WHEN 3 THEN 'device'
        WHEN 4 THEN 'managed' END AS memory,
    (SELECT blocks FROM shape_size WHERE id = a.shape) AS blocks,
    (SELECT block_threads FROM shape_size WHERE id = a.shape) AS block_threads,
    (SELECT registers FROM shape_size WHERE id = a.shape) AS registers,
    (SELECT shared_bytes FROM shape_size WHERE id = a.shape) AS shared_bytes,
    text_of(a.attributes) AS attributes,
    a.device AS device_id, nullif(a.process, 0) AS process_id, a.window_id
FROM activity a;

CREATE TEMP VIEW spans AS SELECT
    s.id, s.start_ns, s.end_ns, s.end_ns - s.start_ns AS duration_ns,
    CASE s.kind WHEN 0 THEN 'api' WHEN 1 THEN 'operator' WHEN 2 THEN 'annotation'
        WHEN 3 THEN 'step' WHEN 4 THEN 'frame' WHEN 5 THEN 'python' WHEN 6 THEN 'overhead'
        WHEN 7 THEN 'system' END AS kind,
    text_of(s.name) AS name,
    nullif(s.parent, 0) AS parent_id,
    CASE s.kind WHEN 0 THEN nullif(s.correlation, 0) END AS correlation,
    text_of(s.attributes) AS attributes,
    (SELECT rank FROM thread_key WHERE id = s.thread) AS rank,
    s.carried, s.thread AS thread_id, nullif(s.stack, 0) AS frame_id, s.window_id
FROM span s;

CREATE TEMP VIEW device_time AS SELECT
    (SELECT number FROM device_key WHERE id = t.device) AS device,
    (SELECT rank FROM device_key WHERE id = t.device) AS rank,
    t.observed_ns, t.compute_ns + t.exposed_communication_ns + t.exposed_copy_ns AS busy_ns,
    t.compute_ns, t.exposed_communication_ns, t.exposed_copy_ns,
    t.idle_before_launch_ns, t.idle_after_launch_ns, t.device AS device_id, t.window_id
FROM summary_devices t;

CREATE TEMP VIEW stalls AS SELECT
    text_of(t.kernel) AS kernel,
    text_of(t.reason) AS reason,
    t.samples, t.not_issued, nullif(t.device, 0) AS device_id, t.window_id
FROM stall_total t;

CREATE TEMP VIEW stall_samples AS SELECT
    text_of(t.kernel) AS kernel,
    text_of(t.reason) AS reason,
    t.samples, t.not_issued, t.weight, t."offset" AS pc_offset,
    text_of(t.instruction) AS instruction,
    text_of(t.file) AS file,
    nullif(t.line, 0) AS line, nullif(t.stack, 0) AS frame_id,
    nullif(t.device, 0) AS device_id, t.window_id
FROM stall_sample t;

CREATE TEMP VIEW kernel_metrics AS SELECT
    text_of(m.kernel) AS kernel, m.launch_number,
    text_of(m.section) AS section,
    text_of(m.name) AS name,
    text_of(m.unit) AS unit,
    CASE m.text WHEN 0 THEN m.value END AS value,
    text_of(m.text) AS text, nullif(m.device, 0) AS device_id
FROM kernel_metric m;

CREATE TEMP VIEW counters AS SELECT
    c.time_ns, text_of(c.name) AS name,
    text_of(c.unit) AS unit, c.value, nullif(c.device, 0) AS device_id
FROM counter_sample c;

CREATE TEMP VIEW memory_events AS SELECT
    time_ns, bytes, allocated_bytes, reserved_bytes, nullif(device, 0) AS device_id
FROM memory_event;

CREATE TEMP VIEW devices AS SELECT
    d.id, d.number AS device, nullif(d.rank, -1) AS rank,
    text_of(d.name) AS name,
    text_of(d.vendor) AS vendor,
    text_of(d.host) AS host,
    text_of(d.uuid) AS uuid,
    nullif(d.multiprocessors, 0) AS multiprocessors, nullif(d.memory_bytes, 0) AS memory_bytes
FROM device d;

CREATE TEMP VIEW processes AS SELECT
    p.id, p.pid, nullif(p.rank, -1) AS rank,
    text_of(p.name) AS name,
    text_of(p.host) AS host
FROM process p;

CREATE TEMP VIEW threads AS SELECT
    t.id, t.tid, text_of(t.name) AS name, t.process AS process_id
FROM thread t;

CREATE TEMP VIEW frames AS SELECT
    f.id, nullif(f.caller, 0) AS caller_id,
    CASE f.kind WHEN 0 THEN 'native' WHEN 1 THEN 'python' WHEN 2 THEN 'range'
        WHEN 3 THEN 'os_kernel' END AS kind,
    text_of(f.name) AS name,
    text_of(f.file) AS file, nullif(f.line, 0) AS line
FROM frame f;

CREATE TEMP VIEW windows AS SELECT id, start_ns, end_ns, pause_ns, slowdown_ns FROM time_window;

CREATE TEMP VIEW observed AS SELECT
    start_ns, end_ns, CASE kind WHEN 0 THEN 'activity' WHEN 1 THEN 'stalls' END AS kind,
    device AS device_id, nullif(process, 0) AS process_id, window_id
FROM coverage;

CREATE TEMP VIEW caveats AS SELECT code, message, count FROM caveat;

CREATE TEMP VIEW properties AS SELECT key, value FROM property;
