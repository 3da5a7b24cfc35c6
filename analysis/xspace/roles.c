#include "analysis/xspace/roles.h"

#include <string.h>

#include "core/base/text.h"

struct known_name {
    const char *text;
    enum role role;
};

static const struct known_name known_events[] = {
    {"backend_compile", ROLE_COMPILE},
    {"backend_compile_and_load", ROLE_COMPILE},
    {"trace_to_jaxpr_dynamic", ROLE_TRACE},
    {"lower_sharding_computation", ROLE_LOWER},
    {"lower_parallel_callable", ROLE_LOWER},
    {"ExecuteReplicated.__call__", ROLE_FIRST_RUN},
    {"np.asarray(jax.Array)", ROLE_WAIT},
    {"ArrayImpl.copy_to_host_async", ROLE_WAIT},
    {"pathprof.sample", ROLE_SAMPLE},
    {"shard_args", ROLE_UPLOAD},
    {"tpu::System::Execute", ROLE_LAUNCH},
    {"cuLaunchKernel", ROLE_LAUNCH},
    {"hipExtModuleLaunchKernel", ROLE_LAUNCH},
    {"barrier-cores", ROLE_BARRIER},
    {"Trace Buffers Dropped", ROLE_DROPPED},
    {"ThunkExecutor::Execute", ROLE_RUN_PART},
    {NULL, ROLE_NONE},
};

static const struct known_name known_stats[] = {
    {"hlo_op", ROLE_HLO_OP},
    {"hlo_module", ROLE_HLO_MODULE},
    {"program_id", ROLE_PROGRAM_ID},
    {"run_id", ROLE_RUN_ID},
    {"device_ordinal", ROLE_DEVICE_ORDINAL},
    {"step_num", ROLE_STEP_NUM},
    {"name", ROLE_KERNEL_PATH},
    {"function", ROLE_FUNCTION},
    {"kind", ROLE_SAMPLE_KIND},
    {"inside", ROLE_CALLEE},
    {"devices", ROLE_SAMPLED_DEVICES},
    {"gil_us", ROLE_GIL_WAIT},
    {"allocator_name", ROLE_ALLOCATOR},
    {"peak_bytes_in_use", ROLE_PEAK_BYTES},
    {"bytes_reserved", ROLE_RESERVED_BYTES},
    {"bytes_allocated", ROLE_ALLOCATED_BYTES},
    {"bytes_available", ROLE_AVAILABLE_BYTES},
    {"hlo_category", ROLE_CATEGORY},
    {"tf_op", ROLE_OP_PATH},
    {"source", ROLE_SOURCE},
    {"source_stack", ROLE_SOURCE_STACK},
    {"shape_with_layout", ROLE_SHAPE},
    {"flops", ROLE_FLOPS},
    {"bytes_accessed", ROLE_BYTES_ACCESSED},
    {"memory_access_breakdown", ROLE_ACCESSES},
    {"dropped_traces", ROLE_DROPPED},
    {"profile_start_time", ROLE_START_TIME},
    {"profile_stop_time", ROLE_STOP_TIME},
    {"profile_options", ROLE_OPTIONS},
    {"peak_teraflops_per_second", ROLE_PEAK_TERAFLOPS},
    {"peak_hbm_bw_gigabytes_per_second", ROLE_PEAK_GIGABYTES},
    {"_a", ROLE_INTERNAL},
    {"_c", ROLE_CONSUMER},
    {"_ct", ROLE_INTERNAL},
    {"_p", ROLE_PRODUCER},
    {"_pt", ROLE_INTERNAL},
    {"_r", ROLE_INTERNAL},
    {"_src", ROLE_RUNTIME_FILE},
    {NULL, ROLE_NONE},
};

static enum role role_among(const struct known_name *known, const char *text)
{
    while (known->text && (known->text[0] != text[0] || strcmp(known->text, text) != 0))
        known++;
    return known->role;
}

/* Each backend has its own classes, and they are renamed often, so these go by the method. */
static enum role role_of_method(const char *name)
{
    if (mentions_any(name, WORDS("Buffer::Await", "Future::Await", "::ToLiteral", "::BlockHostUntil",
                                 "::BlockUntilReady")))
        return ROLE_WAIT;
    if (text_starts(name, "ThreadpoolListener::"))
        return ROLE_POOL;
    return strstr(name, "::BufferFromHost") ? ROLE_UPLOAD : ROLE_RUNTIME;
}

enum role role_of_event(const char *name)
{
    const enum role known = role_among(known_events, name);

    if (known != ROLE_NONE)
        return known;
    if (name[0] == '$')
        return ROLE_FRAME;
    if (starts_with_any(name, WORDS("PjitFunction(", "JaxCompiledFunction(", "PmapFunction(")))
        return ROLE_DISPATCH;
    if (starts_with_any(
            name, WORDS("DevicePut", "BatchedCopyToDevice", "batched_copy_array", "batched_device_put")))
        return ROLE_UPLOAD;
    if (starts_with_any(name, WORDS("Memcpy", "Memset", "memcpy32", "memcpy128", "memset32", "CopyDeviceTo",
                                    "CopyHostTo", "MEMORY_COPY_", "FillBuffer", "__amd_rocclr_copy",
                                    "__amd_rocclr_fill")))
        return ROLE_COPY_KERNEL;
    if (starts_with_any(name, WORDS("nccl", "rccl", "msccl", "nvshmem", "void nccl", "void rccl")))
        return ROLE_COLLECTIVE_KERNEL;
    if (mentions_any(name, WORDS("Compiler::", COMPILER_PASS_MARK)) || text_ends(name, "::Compile") ||
        starts_with_any(name, WORDS("HLO passes", "XLA::TPU ")))
        return ROLE_COMPILER;
    if (strstr(name, "::"))
        return role_of_method(name);
    if (text_starts(name, "end: "))
        return ROLE_OP_END;
    if (starts_with_any(name,
                        WORDS("Wait for donation", "Wait for usage", "MemoryAllocation", "MemoryDeallocation",
                              "PJRT_", "ParseArguments", "ExecuteReplicated.", "trace_to_jaxpr")))
        return ROLE_RUNTIME;
    return ROLE_NONE;
}

enum role role_of_stat(const char *name)
{
    return role_among(known_stats, name);
}
