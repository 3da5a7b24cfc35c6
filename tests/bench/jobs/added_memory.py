"""A JAX job that gains an agent, or the kind of server that pathwaysutils starts, on request."""

import sys
import threading

import jax


def agent():
    import pathprof

    pathprof.attach()


def server(port):
    import fastapi
    import uvicorn

    app = fastapi.FastAPI()
    app.post("/profiling")(lambda: {})
    place = {"host": "127.0.0.1", "port": int(port)}
    threading.Thread(target=uvicorn.run, args=[app], kwargs=place, daemon=True).start()


jax.devices()
print("ready")
for line in sys.stdin:
    command, *arguments = line.split()
    globals()[command](*arguments)
