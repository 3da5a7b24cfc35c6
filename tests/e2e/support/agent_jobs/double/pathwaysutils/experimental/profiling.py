from pathwaysutils import profiling


def start_trace(profile_request, *, create_perfetto_link=False, create_perfetto_trace=False):
    profiling.begin({"profile_request": profile_request})
