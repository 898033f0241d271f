"""Small made-up files in every format, written from the formats' definitions.

The tests state what each should import as; the fuzzers start from them.
"""

import json
import sqlite3
import subprocess
import tempfile
import zlib
from pathlib import Path

HERE = Path(__file__).parent


def protoc(schema, message, text):
    command = ["protoc", f"--encode={message}", f"--proto_path={HERE}", schema]
    return subprocess.run(command, input=text.encode(), stdout=subprocess.PIPE, check=True).stdout


def perfetto(*packets):
    return protoc("perfetto.proto", "Trace", "\n".join(f"packet {{ {p} }}" for p in packets))


def quoted(data):
    return '"' + "".join(f"\\{byte:03o}" for byte in data) + '"'


def zstd_frame(data):
    """A zstd frame of one stored block."""
    return b"\x28\xb5\x2f\xfd\x00\x58" + (len(data) << 3 | 1).to_bytes(3, "little") + data


def database(script):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "trace.db"
        connection = sqlite3.connect(path)
        connection.executescript("PRAGMA page_size = 512; PRAGMA synchronous = OFF;" + script)
        connection.close()
        return path.read_bytes()


def table(name, columns, *rows):
    def literal(value):
        if isinstance(value, str):
            return "'" + value.replace("'", "''") + "'"
        return "NULL" if value is None else str(value)

    names = ", ".join(f'"{column}"' for column in columns.split())
    values = ", ".join("(" + ", ".join(map(literal, row)) + ")" for row in rows)
    return f'CREATE TABLE "{name}" ({names}); INSERT INTO "{name}" VALUES {values};'


def stage(time, duration, queue, kind, more="", sequence=1, clock=""):
    return (
        f"sequence: {sequence} timestamp: {time} {clock} gpu_render_stage_event {{ "
        f"duration: {duration} hw_queue_iid: {queue} stage_iid: {kind} {more} }}"
    )


def specifications(*names, sequence=1):
    entries = " ".join(
        f'gpu_specifications {{ iid: {i + 1} name: "{name}" }}' for i, name in enumerate(names)
    )
    return f"sequence: {sequence} sequence_flags: 1 interned_data {{ {entries} }}"


def track_slice(track, start, end, fields):
    return [
        f"timestamp: {start} track_event {{ type: BEGIN track_uuid: {track} {fields} }}",
        f"timestamp: {end} track_event {{ type: END track_uuid: {track} }}",
    ]


def annotations(**values):
    kinds = {int: "int_value", str: "string_value", list: "legacy_json_value"}
    return " ".join(
        f'annotations {{ name: "{name.replace("_", " ") if name[0].isupper() else name}" '
        f"{kinds[type(value)]}: "
        f"{json.dumps(json.dumps(value) if isinstance(value, list) else value)} }}"
        for name, value in values.items()
    )


def perfetto_stages():
    launch = (
        "event_id: 9 kernel_iid: 1 launch { grid_size { x: 4 y: 2 } workgroup_size { x: 64 } "
        'args { name: "registers_per_thread" uint_value: 40 } }'
    )
    deflated = zlib.compress(perfetto(stage(1400, 50, 1, 3, "submission_id: 5")))
    return perfetto(
        specifications("render", "app-render0-01-frame", "draw", "frame"),
        'sequence: 1 interned_data { compute_kernels { iid: 1 name: "_Z4scanPf" } }',
        specifications("blit", "other queue", sequence=2),
        'gpu_info { gpus { name: "Test GPU" vendor: "Test" } }',
        "track_descriptor { uuid: 5 thread { pid: 7 tid: 8 } }",
        *track_slice(5, 900, 950, 'name: "dispatch" gpu_correlation { submitted: 9 }'),
        "timestamp: 1300 vulkan_api_event { vk_queue_submit { "
        "duration_ns: 20 pid: 7 tid: 8 submission_id: 5 } }",
        stage(1000, 700, 2, 4),
        stage(1000, 100, 1, 3, launch),
        stage(1050, 100, 2, 1, sequence=2),
        f"compressed_packets: {quoted(deflated)}",
        f"zstd_compressed_packets: {quoted(zstd_frame(perfetto(stage(1600, 100, 1, 3))))}",
    )


def perfetto_indexed():
    return perfetto(
        "sequence: 1 timestamp: 0 gpu_render_stage_event { specifications { "
        'hw_queue { name: "queue 0" } hw_queue { name: "Frames" } '
        'stage { name: "binning" } stage { name: "render" } } }',
        *(
            f"sequence: 2 timestamp: {time} gpu_render_stage_event {{ event_id: 1 gpu_id: 1 "
            f"duration: {duration} hw_queue_id: {queue} stage_id: {kind} }}"
            for time, duration, queue, kind in [(100, 10, 0, 0), (150, 30, 0, 1), (100, 80, 1, 1)]
        ),
    )


def perfetto_clocks():
    """A GPU clock tied to the boot time through the monotonic one, and an incremental clock."""

    def snapshot(sequence, *clocks):
        entries = " ".join(f"clocks {{ {clock} }}" for clock in clocks)
        return f"sequence: {sequence} clock_snapshot {{ {entries} }}"

    gpu = "timestamp_clock_id: 64"
    return perfetto(
        specifications("queue", "draw"),
        stage(500, 10, 1, 2, clock=gpu),
        stage(2500, 10, 1, 2, clock=gpu),
        stage(7, 10, 1, 2, clock="timestamp_clock_id: 200"),
        snapshot(1, "id: 64 timestamp: 0", "id: 3 timestamp: 11000"),
        snapshot(1, "id: 64 timestamp: 2000", "id: 3 timestamp: 13100"),
        snapshot(9, "id: 3 timestamp: 10000", "id: 6 timestamp: 90000"),
        "sequence: 2 sequence_flags: 1 defaults { timestamp_clock_id: 64 "
        "track_event_defaults { track_uuid: 3 } } "
        'interned_data { event_names { iid: 1 name: "a" } }',
        snapshot(
            2, "id: 64 timestamp: 4 is_incremental: true unit_multiplier_ns: 1000",
            "id: 6 timestamp: 89000"
        ),
        "sequence: 2 timestamp: 1 track_event { type: BEGIN name_iid: 1 }",
        "sequence: 2 timestamp: 2 track_event { type: END }",
    )


def perfetto_counters():
    described = (
        'counter_descriptor { specs { counter_id: 1 name: "Fragments" '
        "numerator_units: 39 denominator_units: 22 } }"
    )
    interned = (
        "gpu_counter_descriptors { iid: 1 gpu_id: 1 counter_descriptor { "
        'specs { counter_id: 1 name: "GPU Frequency" numerator_units: 13 } } }'
    )
    return perfetto(
        f"sequence: 1 timestamp: 100 gpu_counter_event {{ {described} }}",
        *(
            f"timestamp: {time} gpu_counter_event {{ counters {{ counter_id: 1 {value} }} }}"
            for time, value in [(100, "int_value: 1"), (200, "int_value: 2"),
                                (300, "double_value: 2.5")]
        ),
        f"sequence: 2 timestamp: 150 interned_data {{ {interned} }} gpu_counter_event {{ "
        "counter_descriptor_iid: 1 counters { counter_id: 1 int_value: 700000000 } }",
        "timestamp: 110 gpu_frequency { gpu_id: 0 khz: 300000 }",
        "ftrace_events { event { timestamp: 120 gpu_frequency { khz: 400000 } } "
        "event { timestamp: 130 kgsl_gpu_frequency { khz: 500000 } } "
        'event { timestamp: 140 pid: 9 print { buf: "B|7|draw frame\\n" } } '
        'event { timestamp: 190 pid: 9 print { buf: "E|7\\n" } } }',
        'android_log { name: "text" }',
    )


def perfetto_tracks():
    """PyTorch's profile as TrackEvents, then a kernel as rocprofv3 writes it."""
    kernel = 'categories: "kernel" '
    return perfetto(
        'track_descriptor { uuid: 1 process { pid: 40 process_name: "python" } }',
        'track_descriptor { uuid: 2 parent_uuid: 1 name: "thread 41 (python)" }',
        'track_descriptor { uuid: 3 name: "stream 7" }',
        'timestamp: 100 track_event { type: BEGIN track_uuid: 2 categories: "cpu_op" '
        f'name: "aten::mm" {annotations(Input_Dims=[[2, 3], [3, 4]])} }}',
        *track_slice(2, 110, 120, 'categories: "cuda_runtime" name: "cudaLaunchKernel" '
                     + annotations(correlation=5)),
        "timestamp: 130 track_event { type: END track_uuid: 2 }",
        *track_slice(3, 260, 340, kernel + 'name: "overlaps" ' + annotations(device=1, stream=7)),
        *track_slice(3, 200, 300, kernel + 'name: "gemm" '
                     + annotations(correlation=5, device=1, stream=7, grid=[6, 1, 1],
                                   block=[32, 1, 1])),
        *track_slice(3, 400, 420, 'categories: "gpu_memcpy" name: "Memcpy HtoD (Pinned -> Device)" '
                     + annotations(device=1, bytes=64)),
        *track_slice(4, 200, 420, 'categories: "gpu_user_annotation" name: "forward"'),
        *track_slice(6, 500, 510, 'categories: "kernel_dispatch" name: "_Z3addv.kd" '
                     + annotations(agent="Agent-2", queue=0)),
    )


def xplane():
    def plane(name, lines, stats=None):
        event_ids, stat_ids = {}, {}

        def stat_id(text):
            return stat_ids.setdefault(text, len(stat_ids) + 1)

        def write_stats(values):
            return " ".join(
                f"stats {{ metadata_id: {stat_id(key)} "
                + (f"int64_value: {value}" if isinstance(value, int)
                   else f"ref_value: {stat_id(value)}" if "details" in key
                   else f'str_value: "{value}"')
                + " }"
                for key, value in values.items()
            )

        body = write_stats(stats or {})
        for number, (line, events) in enumerate(lines.items()):
            body += f' lines {{ id: {number + 7} name: "{line}" timestamp_ns: 1000'
            for event, start, duration, values in events:
                body += (
                    f" events {{ metadata_id: {event_ids.setdefault(event, len(event_ids) + 1)} "
                    f"offset_ps: {start * 1000} duration_ps: {duration * 1000} "
                    f"{write_stats(values)} }}"
                )
            body += " }"
        for field, ids in (("event_metadata", event_ids), ("stat_metadata", stat_ids)):
            for text, key in ids.items():
                body += f' {field} {{ key: {key} value {{ id: {key} name: "{text}" }} }}'
        return f'planes {{ id: 1 name: "{name}" {body} }}'

    shape = "regs:32 static_shared:16 dynamic_shared:8 grid:5,2,1 block:128,1,1 occ_pct:50"
    copy = "kind_src:pageable kind_dst:device size:4096 dest:0 async:1"
    launch = {"correlation_id": 4, "hlo_op": "fusion.1", "hlo_module": "jit_step"}
    allocation = {"allocator_name": "GPU_1_bfc", "allocation_bytes": 256, "bytes_allocated": 512}
    device = {
        "Stream #7(Compute)": [("fusion_1", 100, 50, {**launch, "kernel_details": shape})],
        "Stream #8(MemcpyH2D)": [("MemcpyH2D", 200, 20, {"memcpy_details": copy})],
        "XLA Modules": [("jit_step", 100, 120, {})],
    }
    host = {
        "python": [
            ("train", 0, 300, {"step_num": 3}),
            ("$train.py:12 step", 10, 80, {}),
            ("cuLaunchKernel", 20, 10, launch),
            ("MemoryAllocation", 15, 0, allocation),
        ]
    }
    planes = plane("/device:GPU:1", device, {"core_count": 132}) + plane("/host:CPU", host)
    return protoc("xplane.proto", "Space", planes + ' hostnames: "node1"')


def global_id(pid, tid=0):
    return 1 << 48 | pid << 24 | tid


NSYS_WORK = "start end deviceId streamId correlationId globalPid"
NSYS_STRINGS = table(
    "StringIds", "id value",
    (1, "gemm(float*)"), (2, "scale"), (3, "cudaLaunchKernel_v7000"), (4, "registered"),
    (5, "cudaMemcpy_ptds_v7000"), (6, "read"), (7, "main"), (8, "/usr/lib/libtrain.so"),
    (9, "forward"), (10, "TOKEN=secret"), (11, "CUPTI Buffer flush"),
)


def nsys(more=""):
    """Two processes that each call their GPU 0 and reuse correlation id 1."""
    first, second = global_id(100), global_id(200)
    return database(
        NSYS_STRINGS
        + table("TARGET_INFO_SYSTEM_ENV", "name value", ("Hostname", "node1"),
                ("DeviceEnvironment", "TOKEN=secret"))
        + table("TARGET_INFO_CUDA_DEVICE", "gpuId cudaId pid", (2, 0, 100), (3, 0, 200))
        + table("TARGET_INFO_GPU", "id name smCount", (2, "GPU two", 80), (3, "GPU three", 132))
        + table("CUPTI_ACTIVITY_KIND_KERNEL",
                NSYS_WORK + " demangledName gridX gridY gridZ blockX blockY blockZ",
                (200, 300, 0, 7, 1, first, 1, 4, 2, 1, 64, 1, 1),
                (210, 250, 0, 7, 1, second, 2, 1, 1, 1, 32, 1, 1),
                (900, 800, 0, 7, 9, second, 2, 1, 1, 1, 32, 1, 1))
        + table("CUPTI_ACTIVITY_KIND_MEMCPY", NSYS_WORK + " bytes copyKind srcKind dstKind",
                (400, 450, 0, 7, 2, first, 4096, 2, 2, 0))
        + table("CUPTI_ACTIVITY_KIND_MEMSET", NSYS_WORK + " bytes", (460, 470, 0, 7, 3, first, 8))
        + table("CUPTI_ACTIVITY_KIND_GRAPH_TRACE", NSYS_WORK + " graphId",
                (500, 600, 0, 7, 4, second, 3))
        + table("CUPTI_ACTIVITY_KIND_RUNTIME",
                "start end globalTid correlationId nameId callchainId",
                (110, 120, first + 101, 1, 3, 1), (150, 160, second + 201, 1, 3, None),
                (390, 455, first + 101, 2, 5, None))
        + table("CUDA_CALLCHAINS", "id symbol module stackDepth", (1, 9, 8, 0), (1, 7, 8, 1))
        + table("NVTX_EVENTS", "start end eventType text textId globalTid",
                (100, 130, 59, "aten::mm, seq = 4, op_id = 9, sizes = [[2, 3], [3, 4]]", None,
                 first + 101),
                (140, 170, 59, None, 4, second + 201), (380, None, 59, "open", None, first + 101),
                (0, None, 75, "domain", None, first + 101))
        + table("OSRT_API", "start end globalTid nameId", (310, 370, first + 101, 6))
        + table("PROFILER_OVERHEAD", "start end globalTid nameId", (180, 190, first + 102, 11))
        + table("TARGET_INFO_GPU_METRICS", "typeId metricId metricName",
                (258, 0, "GPC Clock Frequency [MHz]"), (258, 1, "SMs Active [Throughput %]"))
        + table("GPU_METRICS", "timestamp typeId metricId value",
                (200, 258, 0, 1410000000), (200, 258, 1, 87))
        + table("CUDA_GPU_MEMORY_USAGE_EVENTS",
                "start globalPid deviceId bytes memKind memoryOperationType",
                (105, first, 0, 1000, 2, 0), (106, first, 0, 500, 2, 0),
                (480, first, 0, 1000, 2, 1))
        + table("DIAGNOSTIC_EVENT", "text", ("Not all CUDA events might have been collected.",))
        + table("SCHED_EVENTS", "start cpu", (1, 0), (2, 0))
        + more
    )


def rpd():
    strings = ["", "hipExtModuleLaunchKernel", "KernelExecution", "_Z4gemmv", "UserMarker",
               "aten::mm", "hipMemcpyAsync", "CopyHostToDevice", "Barrier", "OpTable::writeRows"]
    return database(
        table("rocpd_string", "id string", *enumerate(strings, 1))
        + table("rocpd_api", "id pid tid start end apiName_id args_id",
                (1, 9, 9, 100, 150, 5, 6), (2, 9, 9, 110, 120, 2, 1), (3, 9, 9, 300, 310, 7, 1),
                (4, 9, 10, 320, 330, 10, 1))
        + table("rocpd_op", "id gpuId queueId start end description_id opType_id",
                (1, 2, 0, 200, 260, 4, 3), (2, 2, 0, 400, 420, 1, 8), (3, 2, 0, 260, 400, 1, 9))
        + table("rocpd_api_ops", "api_id op_id", (2, 1), (3, 2))
        + table("rocpd_kernelapi", "api_ptr_id gridX gridY gridZ workgroupX workgroupY workgroupZ",
                (2, 1024, 1, 1, 256, 1, 1))
        + table("rocpd_copyapi", "api_ptr_id size", (3, 64))
        + table("rocpd_monitor", "deviceType deviceId monitorType start value",
                ("gpu", 0, "sclk", 100, "1500"))
    )


# rocprofv3's three outputs below hold the same run: a range around a launch, a kernel and a copy.
def rocpd():
    def own(name, *rest):
        return table(f"rocpd_{name}_0000abcd", *rest)

    return database(
        own("info_process", "id pid", (1, 9))
        + own("info_thread", "id tid", (1, 10))
        + own("string", "id string", (1, "hipLaunchKernel"), (2, "roctxThreadRangeA"),
              (3, "MEMORY_COPY_HOST_TO_DEVICE"))
        + own("info_agent", "id type type_index product_name", (1, "CPU", 0, ""),
              (2, "GPU", 1, "MI300X"))
        + own("info_kernel_symbol", "id kernel_name", (7, "_Z4gemmv.kd"))
        + own("event", "id stack_id extdata", (1, 1, '{"message": "forward"}'), (2, 2, "{}"),
              (3, 2, "{}"), (4, 3, "{}"))
        + own("region", "pid tid start end name_id event_id", (1, 1, 100, 150, 2, 1),
              (1, 1, 110, 120, 1, 2))
        + own("kernel_dispatch", "pid agent_id kernel_id start end event_id grid_size_x "
              "grid_size_y grid_size_z workgroup_size_x workgroup_size_y workgroup_size_z",
              (1, 2, 7, 200, 260, 3, 1000, 1, 1, 256, 1, 1))
        + own("memory_copy", "pid start end name_id src_agent_id dst_agent_id size event_id",
              (1, 400, 420, 3, 1, 2, 64, 4))
        + "CREATE VIEW rocpd_string AS SELECT * FROM rocpd_string_0000abcd;"
    )


def rocprof_json():
    def record(kind, operation, correlation, start, end, **more):
        return dict(kind=kind, operation=operation, correlation_id={"internal": correlation},
                    start_timestamp=start, end_timestamp=end, thread_id=10, **more)

    dispatch = record(3, 0, 2, 200, 260, dispatch_info={
        "agent_id": {"handle": 51}, "queue_id": {"handle": 1}, "kernel_id": 7, "dispatch_id": 1,
        "grid_size": dict(x=1000, y=1, z=1), "workgroup_size": dict(x=256, y=1, z=1)})
    counts = [{"counter_id": {"handle": 5}, "value": value} for value in (1.0, 3.0)]
    operations = [["hipMalloc", "hipLaunchKernel"], ["roctxRangePushA"],
                  ["MEMORY_COPY_NONE", "MEMORY_COPY_HOST_TO_DEVICE"], ["KERNEL_DISPATCH"]]
    process = {
        "metadata": {"pid": 9},
        "agents": [{"id": {"handle": 49}, "type": 1}, {"id": {"handle": 50}, "type": 2},
                   {"id": {"handle": 51}, "type": 2, "product_name": "MI300X", "cu_count": 304}],
        "counters": [{"id": {"handle": 5}, "name": "SQ_WAVES"}],
        "strings": {"buffer_records": [{"operations": names} for names in operations],
                    "marker_api": [{"key": 1, "value": "forward"}]},
        "kernel_symbols": [{"kernel_id": 7, "kernel_name": "_Z4gemmv.kd"}],
        "callback_records": {
            "counter_collection": [{"dispatch_data": dispatch, "records": counts}]},
        "buffer_records": {
            "kernel_dispatch": [dispatch],
            "hip_api": [record(0, 1, 2, 110, 120)],
            "marker_api": [record(1, 0, 1, 100, 150)],
            "memory_copy": [record(2, 1, 3, 400, 420, src_agent_id={"handle": 49},
                                   dst_agent_id={"handle": 51}, bytes=64)],
            "scratch_memory": [{}, {}],
        },
    }
    return json.dumps({"rocprofiler-sdk-tool": [process]}).encode()


CALLS = '"Domain","Function","Process_Id","Thread_Id","Correlation_Id",' \
    '"Start_Timestamp","End_Timestamp"\n'
ROCPROF_CSV = {
    "kernel_trace.csv": '"Kind","Agent_Id","Queue_Id","Kernel_Name","Correlation_Id",'
    '"Start_Timestamp","End_Timestamp","Workgroup_Size_X","Workgroup_Size_Y","Workgroup_Size_Z",'
    '"Grid_Size_X","Grid_Size_Y","Grid_Size_Z"\n'
    '"KERNEL_DISPATCH","Agent 1",1,"gemm()",2,200,260,256,1,1,1000,1,1\n',
    "hip_api_trace.csv": CALLS + '"HIP_RUNTIME_API","hipLaunchKernel",9,10,2,110,120\n',
    "marker_api_trace.csv": CALLS + '"MARKER_CORE_API","forward",9,10,1,100,150\n',
    "memory_copy_trace.csv": '"Kind","Direction","Source_Agent_Id","Destination_Agent_Id",'
    '"Correlation_Id","Start_Timestamp","End_Timestamp"\n'
    '"MEMORY_COPY","MEMORY_COPY_HOST_TO_DEVICE","Agent 0","Agent 1",3,400,420\n',
    "agent_info.csv": '"Node_Id","Logical_Node_Id","Agent_Type","Cu_Count","Product_Name"\n'
    '0,0,"CPU",64,"EPYC"\n1,1,"GPU",304,"MI300X"\n',
    "counter_collection.csv": '"Correlation_Id","Dispatch_Id","Agent_Id","Kernel_Name",'
    '"Counter_Name","Counter_Value","Start_Timestamp","End_Timestamp"\n'
    '2,1,"Agent 1","gemm()","SQ_WAVES",4.000000,200,260\n',
    "kernel_stats.csv": '"Name","Calls","TotalDurationNs"\n"gemm()",1,60\n',
}

NCU_LAUNCH = '"ID","Process ID","Kernel Name","Context","Device","CC"'
NCU_RULE = (
    "On average, each warp of this kernel spends 30.0 cycles being stalled waiting for sibling "
    "warps at a CTA barrier. Avoid a memory barrier. This stall type represents about 75.5% of the "
    "total average of 39.7 cycles between issuing two instructions."
)
NCU_DETAILS = (
    "==PROF== Connected to process 5\nthe program's own, \"output\n"
    + NCU_LAUNCH + ',"Section Name","Metric Name","Metric Unit","Metric Value","Rule Name",'
    '"Rule Description"\n'
    + "".join(
        f'"0","5","reduce<int, 2>","1","0","9.0","Speed",{cells}\n'
        for cells in ['"Elapsed Cycles","cycle","279,484",', '"Duration","us","1,141.31",',
                      '"Policy","","PolicySpread",', f'"","","","CPIStall","{NCU_RULE}"']
    )
)
NCU_REASONS = ("long_scoreboard barrier wait selected drain membar misc sleeping imc_miss "
               "lg_throttle mio_throttle tex_throttle not_selected no_instruction").split()


def ncu_raw(pattern="smsp__average_warps_issue_stalled_{}_per_issue_active.ratio"):
    """A 3 us launch that stalls 6:2:1:1, and a 1 us launch that stalls 0:0:9:1."""
    names = ["gpu__time_duration.sum"] + [pattern.format(reason) for reason in NCU_REASONS]
    rows = [[""] * 6 + ["us"] + [""] * len(NCU_REASONS)]
    for launch, values in enumerate([["3.00", 6, 2, 1, 1], ["1.00", 0, 0, 9, 1]]):
        rows.append([launch, 5, "chase", 1, 0, "9.0", *values] + [0] * (len(NCU_REASONS) - 4))
    lines = [",".join(f'"{cell}"' for cell in row) + "\n" for row in [names] + rows]
    return NCU_LAUNCH + "," + "".join(lines)


# Each of iaprof's formats below has the same samples: 7 active and 9 sbid at 0x40, 4 tdr at 0x48.
IAPROF_STRINGS = "".join(
    f"string\t{number}\t{text}\n"
    for number, text in enumerate(["app", "main;launch;", "ioctl_[k];", "a.cpp", "gemm", "send",
                                   "active", "sbid", "unknown", "two words\tand a tab"], 1)
)
IAPROF = {
    "a": IAPROF_STRINGS + """interval_start 0 10.000000
eustall 1 42 2 3 0 0 4 5 6 7 0x40 7
eustall 1 42 2 3 0 0 4 5 6 8 0x40 9
interval_end 0
interval_start 1 10.010000
eustall 1 42 2 3 0 0 4 5 6 9 0x48 4
interval_end 1
""".replace(" ", "\t"),
    "b": IAPROF_STRINGS + """interval_start 0 10.000000
metric frequency-MHz 1600
proc_name 1
pid 42
ustack 2
kstack 3
shader_type 1
gpu_file 4
gpu_symbol 5
insn_text 6
e 10 7 40 7
e 10 8 40 9
frame
interval_end 0
interval_start 1 10.010000
e 10 9 48 4
interval_end 1
""".replace(" ", "\t"),
    "c": IAPROF_STRINGS + """interval 0 10.000000
metric frequency-MHz 1600
kernel 0x8000 1 42 2 4 5
eustall 0x40 6 7 0 0 0 0 9 0 0 0 0
later_keyword 1
interval 1 10.010000
kernel 0x8000 1 42 2 4 5
eustall 0x48 6 0 0 0 0 0 0 0 0 0 4
""".replace(" ", "\t"),
}


def folded(before_count):
    return "".join(
        f"app;42;main;launch;ioctl_[k];-;a.cpp_[G];gemm_[G];send_[g];{reason}_[g];{offset}_[g]"
        f"{before_count}{count}\n"
        for reason, offset, count in [("active", "0x40", 7), ("sbid", "0x40", 9),
                                      ("tdr", "0x48", 4)]
    )


TRACY = {
    "gpu.csv": "name,src_file,Time from start of program,GPU execution time\n"
    "Frame,a.cpp,1000,900\nblur<3, 3>,a.cpp,1000,200\nshade,a.cpp,1500,400\nshade,a.cpp,-1,0\n",
    "cpu.csv": "name,src_file,src_line,ns_since_start,exec_time_ns,thread,value\n"
    "update(a, b),a.cpp,12,900,500,1,x, y, z\nfps,,,950,,,59.500000\n",
    "messages.csv": "MessageName,total_ns\nloaded, at last,1100\n",
    "totals.csv": "name,src_file,src_line,total_ns,total_perc,counts,mean_ns\n"
    "update(a, b),a.cpp,12,500,25.000000,1,500\n",
}


def by_format():
    """Every sample, under the name of the format that reads it."""

    def encoded(*texts):
        return [text.encode() for text in texts]

    return {
        "perfetto": [perfetto_stages(), perfetto_indexed(), perfetto_clocks(), perfetto_counters(),
                     perfetto_tracks()],
        "xplane": [xplane()],
        "nsys": [nsys()],
        "rpd": [rpd()],
        "rocpd": [rocpd()],
        "rocprofv3-json": [rocprof_json()],
        "rocprofv3-csv": encoded(*ROCPROF_CSV.values()),
        "ncu": encoded(NCU_DETAILS, ncu_raw(), ncu_raw("smsp__pcsamp_warps_issue_stalled_{}")),
        "iaprof": encoded(*IAPROF.values()),
        "folded": encoded(folded("; "), folded(";"), "main;work 3\nmain;rest 1\n"),
        "tracy": encoded(*TRACY.values()),
    }
