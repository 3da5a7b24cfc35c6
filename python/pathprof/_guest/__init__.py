"""How our code lives in the job's process without the job noticing.

    imports       waits for the job's modules, and keeps ours apart from them
    hooks         the one way to be called on the job's threads
    threads       the one way to start a thread
    tracers       hides both from debuggers, profilers and coverage tools
    faults        keeps our exceptions from the job, and lets the job's through
    log           the one way to write to the job's log
    credentials   takes secrets out of the job's text
    in_c          builds calls that run no bytecode

Until the job has imported JAX, it must find no module loaded that Python itself has not: it may
have one of that name. `imports`, `faults` and `log` keep to that, as does all that `attach` loads.
The recorder's first parts are imported apart from the job, which makes second copies of what they
use. So those, and all here but `credentials`, are *lean*: no `typing`, `re`, `enum` or `threading`.
"""
