"""The recorder: it notes facts about the job, from the start of the process, and judges nothing.

To follow it from the start: `Recorder` runs a thread that glances at the loop's stack, and `Paths`
names each. Once JAX is imported, `JaxSide` adds what only JAX can tell: `Programs` hears launches,
`devices` asks whether there is work, and `Compiles` explains compilations. It all goes into
`Facts`, as docs/recording.md describes. All that `Recorder` itself imports is lean.

Hooks on the job's threads take no lock, do no I/O and keep none of its values.
"""
