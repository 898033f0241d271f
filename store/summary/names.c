#include "store/summary/names.h"

#include <ctype.h>
#include <stdio.h>
#include <strings.h>

bool name_matches(const char *name, const char *words)
{
    size_t name_size = strlen(name);

    while (*words) {
        bool at_start = *words == '^';
        const char *word = words + at_start;
        size_t size = strcspn(word, "|");
        bool at_end = word[size - 1] == '$';
        int first = tolower((unsigned char)*word);

        words = word + size + (word[size] == '|');
        size -= at_end;
        for (size_t at = at_end ? name_size - size : 0; size <= name_size - at && at <= name_size;
             at++) {
            if (at_start && at)
                break;
            if ((name[at] | 0x20) == (first | 0x20) && strncasecmp(name + at, word, size) == 0)
                return true;
        }
    }
    return false;
}

#define COLLECTIVES                                                                                \
    "all_reduce|allreduce|all_gather|allgather|reduce_scatter|reducescatter|all_to_all|alltoall"

/* The first match wins. */
static const struct {
    enum kernel_family family;
    const char *words;
} family_rules[] = {
    {FAMILY_COPY, "^__amd_rocclr_copy|^MEMORY_COPY_"},
    {FAMILY_COMMUNICATION, "nccl|rccl|msccl|nvshmem|rocshmem|cross_device_reduce|deep_ep::"},
    {FAMILY_OPTIMIZER, "multi_tensor_apply|adam|fused_sgd|lamb_"},
    {FAMILY_ELEMENTWISE, "elementwise_kernel|^triton_poi"},
    {FAMILY_REDUCTION, "^triton_red|^triton_per"},
    {FAMILY_ATTENTION,
     "attention|attn|fmha|flash_fwd|flash_bwd|flash::|sdpa|_mla_|^mla_|WithPagedKV|"
     "WithRaggedKV|paged_kv"},
    {FAMILY_CONVOLUTION,
     "convol|conv1d|conv2d|conv3d|conv_|_conv$|fprop|dgrad|wgrad|winograd|scudnn|"
     "implicit_gemm|igemm_fwd|igemm_bwd|igemm_wrw|im2col|col2im|Sp3AsmConv"},
    {FAMILY_GEMM, "gemm|gemv|matmul|nvjet|^Cijk_|splitKreduce|^triton_tem|marlin|fused_moe_kernel|"
                  "_mm$|_mm_|bmm_|wvSplitK"},
    {FAMILY_COMMUNICATION, COLLECTIVES},
    {FAMILY_NORMALIZATION, "layer_norm|layernorm|batch_norm|batchnorm|rms_norm|rmsnorm|group_norm|"
                           "groupnorm|instance_norm|bn_fw|bn_bw|GammaBeta|RowwiseMoments"},
    {FAMILY_REDUCTION, "reduce|softmax|nll_loss|cross_entropy|pool|scan|sort|topk|argmax"},
    {FAMILY_INDEXING, "index|gather|scatter|embedding|CatArray|transpose|nchwToNhwc|nhwcToNchw"},
    {FAMILY_ELEMENTWISE,
     "elementwise|pointwise|dropout|act_and_mul|gelu|silu|relu|rotary|fill|axpy"},
};

size_t name_without_parameters(const char *name)
{
    size_t length = strlen(name), at = length - (text_ends_with(name, ") const") ? 6 : 0);
    int depth = 0;

    if (!at || name[at - 1] != ')')
        return length;
    while (at--) {
        depth += (name[at] == ')') - (name[at] == '(');
        if (!depth)
            return at && name[at - 1] != ' ' ? at : length;
    }
    return length;
}

enum kernel_family kernel_family(const char *name)
{
    /* Parameter types say little and can mislead: only the function and its template count. */
    char *head = strndup(name, name_without_parameters(name));
    enum kernel_family family = FAMILY_OTHER;

    for (size_t i = 0; i < COUNT_OF(family_rules) && family == FAMILY_OTHER; i++) {
        if (name_matches(head ? head : name, family_rules[i].words))
            family = family_rules[i].family;
    }
    free(head);
    /* CUB's AllReduce, and the like, reduce within a block. */
    if (family == FAMILY_COMMUNICATION && name_matches(name, "BlockAllReduce|WarpAllReduce"))
        return FAMILY_REDUCTION;
    return family;
}

const char *kernel_family_name(enum kernel_family family)
{
    static const char *const names[FAMILY_COUNT] = {
        "other",         "gemm",     "attention", "convolution",   "elementwise", "reduction",
        "normalization", "indexing", "optimizer", "communication", "copy",
    };

    return names[family];
}

#define API (1U << SPAN_API)
#define OPERATOR (1U << SPAN_OPERATOR)
#define RANGE (1U << SPAN_ANNOTATION)
#define PYTHON (1U << SPAN_PYTHON)
#define OVERHEAD (1U << SPAN_OVERHEAD)
#define SYSTEM (1U << SPAN_SYSTEM)
#define NO_CAUSE CAUSE_COUNT

/* The first match wins. Python spans are named "file(line): function". */
static const struct {
    unsigned kinds;
    struct span_traits traits;
    const char *words;
} span_rules[] = {
    {OVERHEAD, {NO_CAUSE, ROLE_NONE}, "Command Buffer Full"},
    {API | OVERHEAD,
     {CAUSE_COMPILATION, ROLE_NONE},
     "ModuleLoad|Module Loading|Function Loading|LibraryLoad|^cuLink|nvrtc|hiprtc|JIT|"
     "GraphInstantiate|Driver Compiler|CreateGraphicsPipelines|CreateComputePipelines"},
    {API, {CAUSE_PROFILER_OVERHEAD, ROLE_NONE}, "ProfilerStart|ProfilerStop"},
    {API,
     {CAUSE_MEMORY_ALLOCATION, ROLE_NONE},
     "Malloc|MemAlloc|HostAlloc|Free|HostRegister|HostUnregister|MemCreate|MemMap|MemUnmap|"
     "MemRelease|MemSetAccess|MemAddressReserve|MemPoolTrim|AllocateMemory"},
    {API, {NO_CAUSE, ROLE_SYNC}, "Synchronize|WaitForFences|WaitIdle|^clFinish"},
    {API, {NO_CAUSE, ROLE_NONE}, "Async"},
    {API, {NO_CAUSE, ROLE_BLOCKING_COPY}, "Memcpy"},
    {API, {NO_CAUSE, ROLE_LAUNCH}, "LaunchKernel|GraphLaunch|LaunchCooperativeKernel"},
    {API, {NO_CAUSE, ROLE_STREAM_WAIT}, "StreamWait|WaitExternalSemaphores"},
    {API | RANGE, {NO_CAUSE, ROLE_COMMUNICATION}, "^nccl|^rccl"},
    {OPERATOR, {NO_CAUSE, ROLE_BACKWARD}, "^autograd::engine::evaluate_function"},
    {OPERATOR, {NO_CAUSE, ROLE_NONE}, "wait_tensor|matmul|gemm"},
    {OPERATOR,
     {NO_CAUSE, ROLE_COMMUNICATION},
     "^nccl|^rccl|^c10d::|^_c10d_functional::|record_param_comms|^symm_mem::|custom_ar::"
     "|" COLLECTIVES},
    {OPERATOR, {NO_CAUSE, ROLE_BACKWARD}, "Backward$|Backward0$|Backward1$|Backward2$"},
    {PYTHON,
     {CAUSE_PROFILER_OVERHEAD, ROLE_NONE},
     "): _transit_action|): stop_trace|): start_trace|): prepare_trace"},
    {OPERATOR | RANGE,
     {CAUSE_DATA_LOADING, ROLE_NONE},
     "dataload|data_load|data load|data-load|DataPipe|IteratorGetNext|load_batch|next_batch|"
     "get_batch|fetch_batch|load batch|next batch|load_data|load data|read_batch|^data$|"
     "batch-generator|input_pipeline|[DALI]"},
    {PYTHON,
     {CAUSE_DATA_LOADING, ROLE_NONE},
     "utils/data/|dataloader.py|data_loader.py|nvidia/dali/|webdataset/|: get_batch$|"
     ": next_batch$|: load_batch$|: collate_fn$"},
    {OPERATOR | RANGE,
     {CAUSE_COMPILATION, ROLE_NONE},
     "(dynamo_timed)|compile_inner|compile_fx|backend_compile|entire_frame_compile|compilation|"
     "^compile$|^compile |^compile_|recompile|jit_compile|jit compile|autotun|XlaCompile|"
     "PjRtClient::Compile|cudnnFind"},
    {PYTHON,
     {CAUSE_COMPILATION, ROLE_NONE},
     "): compile_inner|): _compile$|): compile_fx|triton/compiler/|): autotune_to_one_config|"
     "): _bench$|cpp_extension.py|): backend_compile"},
    {PYTHON, {CAUSE_MEMORY_ALLOCATION, ROLE_NONE}, "): empty_cache$"},
    {OPERATOR | RANGE,
     {CAUSE_IO, ROLE_NONE},
     "save_checkpoint|save checkpoint|checkpoint_save|load_checkpoint|write_checkpoint|save_model|"
     "torch.save|torch.load|^save$|^io$|^i/o$|file_read|file_write|read_file|write_file"},
    {PYTHON,
     {CAUSE_IO, ROLE_NONE},
     "torch/serialization.py|distributed/checkpoint/|safetensors/|of _io.|of socket|"
     "<built-in function open>|<built-in function fsync>|<built-in function read>|"
     "<built-in function write>|<built-in function print>|shutil.py|http/client.py"},
    {SYSTEM,
     {CAUSE_IO, ROLE_NONE},
     "^read|^write|^pread|^pwrite|^fread|^fwrite|^open|^fopen|^close$|^fclose|sync$|^fflush|^fgets|"
     "^recv|^send|^connect$|^stat$|^stat64$"},
    {SYSTEM, {CAUSE_MEMORY_ALLOCATION, ROLE_NONE}, "^mmap|^munmap|^brk$"},
    {OPERATOR | RANGE | PYTHON | SYSTEM,
     {CAUSE_GARBAGE_COLLECTION, ROLE_NONE},
     "^gc$|^gc |^gc_|gc.collect|python gc|garbage|<built-in function collect>"},
    {OPERATOR | RANGE,
     {CAUSE_HOST_WAIT, ROLE_NONE},
     "sleep|waiting for gil|lock_wait|wait_for_lock|acquire_lock|lock.acquire"},
    {PYTHON,
     {CAUSE_HOST_WAIT, ROLE_NONE},
     "<built-in function sleep>|acquire of _thread.|of select.|<built-in function select>|"
     "<built-in function waitpid>|<built-in function sched_yield>|acquire of _multiprocessing."},
    {SYSTEM,
     {CAUSE_HOST_WAIT, ROLE_NONE},
     "sleep|wait|lock|futex|poll|^select$|^pselect|pthread_join|sched_yield"},
};

struct span_traits span_traits(enum span_kind kind, const char *name)
{
    struct batch batch;

    if ((kind == SPAN_ANNOTATION || kind == SPAN_STEP) && batch_parse(name, &batch))
        return (struct span_traits){NO_CAUSE, ROLE_SERVING};
    for (size_t i = 0; i < COUNT_OF(span_rules) && kind <= SPAN_SYSTEM; i++) {
        if ((span_rules[i].kinds >> kind & 1) && name_matches(name, span_rules[i].words))
            return span_rules[i].traits;
    }
    return (struct span_traits){kind == SPAN_OVERHEAD ? CAUSE_PROFILER_OVERHEAD : NO_CAUSE,
                                ROLE_NONE};
}

/* Whether the digits at `at` count something. Those that end a word, as in "conv2", name it. */
static bool is_counter(const char *name, const char *at)
{
    static const char *const counted[] = {"step",  "iter",  "iteration", "batch", "epoch",
                                          "frame", "req",   "request",   "token", "loop",
                                          "round", "trial", "run"};

    if (at == name || !isalpha((unsigned char)at[-1]))
        return !isalpha((unsigned char)at[strspn(at, "0123456789")]);
    for (size_t i = 0; i < COUNT_OF(counted); i++) {
        size_t size = strlen(counted[i]);

        if ((size_t)(at - name) >= size && strncasecmp(at - size, counted[i], size) == 0)
            return true;
    }
    return false;
}

void name_fold(struct text *out, const char *name)
{
    struct batch batch;
    bool all = batch_parse(name, &batch);

    for (const char *at = name; *at;) {
        size_t size = strcspn(at, "0123456789");
        bool address = text_starts_with(at, "0x");

        if (!size)
            size =
                address ? 2 + strspn(at + 2, "0123456789abcdefABCDEF") : strspn(at, "0123456789");
        if (!isdigit((unsigned char)*at) || !(all || address || is_counter(name, at)))
            text_append(out, at, size);
        else if (at == name || at[-1] != '#')
            text_append(out, "#", 1);
        at += size;
    }
}

/* The number after the first `label` in `text`, or -1. */
static int64_t number_after(const char *text, const char *label)
{
    const char *at = text ? strstr(text, label) : NULL;
    size_t digits = at ? strspn(at + strlen(label), "0123456789") : 0;

    return digits && digits < 16 ? strtoll(at + strlen(label), NULL, 10) : -1;
}

/* The tokens in "N(TOKENS)" or "N(sqTOKENS...)". */
static int64_t vllm_tokens(const char *text)
{
    const char *open = text ? strchr(text, '(') : NULL;

    return number_after(open, open && text_starts_with(open, "(sq") ? "(sq" : "(");
}

bool batch_parse(const char *name, struct batch *batch)
{
    if (text_starts_with(name, "execute_")) {
        /* vLLM: execute_context_2(512)_generation_30(30), or execute_new_2_cached_30. */
        bool older = text_starts_with(name, "execute_new_");
        const char *first = older ? "_new_" : "_context_";
        const char *second = older ? "_cached_" : "_generation_";
        int64_t prefill = number_after(name, first), decode = number_after(name, second);
        int64_t prefill_tokens = vllm_tokens(strstr(name, first));
        int64_t decode_tokens = vllm_tokens(strstr(name, second));

        *batch = (struct batch){
            !prefill ? "decode"
            : decode ? "mixed"
                     : "prefill",
            prefill + decode,
            prefill_tokens < 0 || decode_tokens < 0 ? -1 : prefill_tokens + decode_tokens};
        return prefill >= 0 && decode >= 0;
    }
    /* SGLang: step[DECODE bs=32], step[EXTEND bs=2 toks=512]. */
    if (!text_starts_with(name, "step[") || number_after(name, "bs=") < 0)
        return false;
    *batch = (struct batch){name_matches(name, "MIXED")                      ? "mixed"
                            : name_matches(name, "DECODE|VERIFY|DRAFT|IDLE") ? "decode"
                                                                             : "prefill",
                            number_after(name, "bs="), number_after(name, "toks=")};
    return true;
}

bool name_cache_init(struct name_cache *cache, const struct dictionary *dictionary)
{
    cache->strings = &dictionary->strings;
    cache->entries = calloc((size_t)intern_count(cache->strings) + 1, sizeof(*cache->entries));
    return cache->entries;
}

void name_cache_free(struct name_cache *cache)
{
    free(cache->entries);
    cache->entries = NULL;
}

static struct name_entry *entry_of(struct name_cache *cache, string_id name)
{
    return &cache->entries[name <= intern_count(cache->strings) ? name : 0];
}

struct span_traits name_cache_span(struct name_cache *cache, const struct span *span)
{
    struct name_entry *entry = entry_of(cache, span->name);

    if (entry->span_kind != span->kind + 1) {
        entry->span_kind = (uint8_t)(span->kind + 1);
        entry->traits = span_traits(span->kind, intern_bytes(cache->strings, span->name));
    }
    return entry->traits;
}

enum kernel_family name_cache_family(struct name_cache *cache, string_id name)
{
    struct name_entry *entry = entry_of(cache, name);

    if (!entry->family)
        entry->family = (uint8_t)(1 + kernel_family(intern_bytes(cache->strings, name)));
    return entry->family - 1;
}
