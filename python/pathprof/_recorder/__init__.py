"""The recorder: what the agent notes about a job that nobody is tracing.

To follow it from the start: `Recorder` runs a thread on which a `Sampler` reads the job's stacks
and names each with a `Place`. The samples add up in a `Tally` for the next record, and `LongSteps`
sets apart those of a step that took too long. `Launches` and `Finder` find the steps of a job that
marks none. The agent's `Recording` sends it all, as docs/recorder-protocol.md describes.

Hooks on the job's threads take no lock, do no I/O and keep none of its values.
"""
