-- Each window's summary. After window_id, the columns are the fields of the rows in rows.h.

CREATE TABLE summary_devices (
    window_id INT, device INT, start_ns INT, end_ns INT, observed_ns INT, compute_ns INT,
    exposed_communication_ns INT, exposed_copy_ns INT, idle_before_launch_ns INT,
    idle_after_launch_ns INT, communication_ns INT, copy_ns INT, activities INT, unlaunched INT,
    unlaunched_idle_ns INT, gaps INT, short_gaps INT, short_gap_ns INT
);

CREATE TABLE summary_kernels (
    window_id INT, device INT, name INT, kind INT, count INT, total_ns INT, min_ns INT, max_ns INT,
    squares REAL, in_graph INT, small_grids INT, small_grid_ns INT, unused_ns INT, shape INT
);

CREATE TABLE summary_idle (
    window_id INT, device INT, cause INT, path INT, stack INT, idle_ns INT, gaps INT
);

CREATE TABLE summary_gaps (
    window_id INT, device INT, start_ns INT, end_ns INT, cause INT, cause_ns INT, thread INT, path INT,
    stack INT, previous INT, next INT, stream INT, launch INT, launch_start_ns INT,
    launch_end_ns INT, wait INT, victim INT, victim_ns INT
);

CREATE TABLE summary_paths (
    window_id INT, id INT, parent INT, kind INT, name INT, other_name INT, attributes INT
);

CREATE TABLE summary_launches (
    window_id INT, device INT, name INT, kind INT, path INT, forward INT, stack INT, count INT,
    gpu_ns INT, calls INT
);

CREATE TABLE summary_steps (
    window_id INT, start_ns INT, process INT, device INT, end_ns INT, name INT, source INT, number INT,
    whole INT, activities INT, gpu_start_ns INT, gpu_end_ns INT, compute_ns INT,
    exposed_communication_ns INT, exposed_copy_ns INT, profiler_overhead_ns INT,
    data_loading_ns INT, compilation_ns INT, memory_allocation_ns INT, io_ns INT,
    garbage_collection_ns INT, pageable_copy_ns INT, host_wait_ns INT, host_sync_ns INT,
    launch_overhead_ns INT, host_compute_ns INT, unknown_ns INT, dependency_wait_ns INT
);

CREATE TABLE summary_step_kernels (
    window_id INT, step_start_ns INT, process INT, device INT, name INT, count INT, total_ns INT
);

CREATE TABLE summary_transfers (
    window_id INT, device INT, direction INT, memory INT, size_class INT, count INT, bytes INT,
    total_ns INT, exposed_ns INT, host_ns INT
);

CREATE TABLE summary_collectives (
    window_id INT, device INT, start_ns INT, stream INT, end_ns INT, process INT, name INT,
    operation INT, attributes INT, launch_start_ns INT, exposed_ns INT, overhead_ns INT
);

CREATE TABLE summary_calls (
    window_id INT, process INT, name INT, count INT, total_ns INT, max_ns INT
);

CREATE TABLE summary_memory (
    window_id INT, device INT, allocations INT, allocated_bytes INT, releases INT, released_bytes INT,
    peak_allocated_bytes INT, peak_reserved_bytes INT
);

CREATE TABLE summary_clocks (
    window_id INT, device INT, highest_mhz INT, busy_ns INT, busy_mhz_ns REAL
);
