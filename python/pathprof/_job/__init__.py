"""What the agent and the recorder both see of the job: its JAX, its steps and its memory."""
