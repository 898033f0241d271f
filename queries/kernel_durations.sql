-- The time that a kernel profiler measured for one kernel, over its launches, in nanoseconds.
SELECT total(nanoseconds) FROM (
    SELECT max(metric.value * CASE substr(unit.text, 1, 1)
               WHEN 'n' THEN 1 WHEN 'u' THEN 1e3 WHEN 'm' THEN 1e6 WHEN 's' THEN 1e9 END) AS nanoseconds
    FROM kernel_metric AS metric
    JOIN string AS name ON name.id = metric.name
    JOIN string AS unit ON unit.id = metric.unit
    WHERE metric.kernel = ? AND name.text IN ('Duration', 'gpu__time_duration.sum')
    GROUP BY metric.device, metric.launch_number
)
