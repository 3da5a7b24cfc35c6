"""The agent: what runs inside a job, to take the traces that the service orders."""
