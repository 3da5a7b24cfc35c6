"""The agent: what runs inside a job, to take the traces that the service orders.

To follow it from the start: `ways_in` makes the one `Attachment`, which starts the recorder and
the `Herald`, and waits for JAX. Then the
`Process` hooks JAX and, if its `Family` says that this is the process that computes, starts an
`Agent`. The agent turns each order into a `Capture`, which runs a `Session` of the profiler. Every
part reports through `Shared`. `Recording` sends the recorder's facts.
"""
