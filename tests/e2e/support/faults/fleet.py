"""The agents of a job of thousands of hosts, on one thread. See docs/recording.md.

Run as `python fleet.py PORT COUNT TARGET FILE`, it has a process to itself.
"""

import asyncio
import contextlib
import json
import resource
import sys
import threading
from pathlib import Path

_RETRY_SECONDS = 0.2


class Fleet:
    """`count` hosts of the job `target`, which dial `port` and deliver `data`.

    A trace that goes to a bucket is handed to `write(location, data)`. The hosts whose indices are
    in `hung` trace, and then don't deliver. `recorder()` makes each host's recorder.
    """

    def __init__(self, port, count, data, target="default", write=None, recorder=None):
        _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
        self.port, self.data, self.write, self.hung = port, data, write, set()
        self._loop = asyncio.new_event_loop()
        self._over = asyncio.Event()
        self.hosts = [_Host(self, target, index, count) for index in range(count)]
        for host in self.hosts if recorder else ():
            host.recorder = recorder()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    def kill(self):
        """All go without a word."""
        if self._thread.is_alive():
            self._loop.call_soon_threadsafe(self._over.set)
            self._thread.join()

    def _run(self):
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve())

    async def _serve(self):
        polling = [asyncio.create_task(host.poll()) for host in self.hosts]
        await self._over.wait()
        for task in polling:
            task.cancel()


class _Connection:
    def __init__(self, port):
        self._port, self._streams, self._turn = port, None, asyncio.Lock()

    def close(self):
        if self._streams:
            self._streams[1].transport.abort()
        self._streams = None

    async def send(self, method, path, body):
        """Repeats a request until the service takes or refuses it. Gives the status and body."""
        while True:
            try:
                async with self._turn:
                    status, reply = await self._exchange(method, f"/agent/v1/{path}", body)
                if status < 500:
                    return status, reply
            except (OSError, EOFError):
                self.close()
            await asyncio.sleep(_RETRY_SECONDS)

    async def _exchange(self, method, path, body):
        self._streams = self._streams or await asyncio.open_connection("127.0.0.1", self._port)
        reader, writer = self._streams
        head = f"{method} {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
        writer.writelines([head.encode(), body])
        status, *headers = (await reader.readuntil(b"\r\n\r\n")).lower().split(b"\r\n")
        length = sum(int(h.split(b":")[1]) for h in headers if h.startswith(b"content-length:"))
        return int(status.split()[1]), await reader.readexactly(length)


class _Host:
    def __init__(self, fleet, target, index, count):
        self._fleet, self.index, self.name = fleet, index, f"worker-{index}"
        self.identity = {"agent": f"{id(fleet):x}-{index}", "target": target, "run": "run-1"}
        self.identity |= {"host": self.name, "index": index, "count": count, "backend": "jax"}
        self._polls, self._reports = _Connection(fleet.port), _Connection(fleet.port)
        self._tracing, self._ended = None, asyncio.Event()
        self.recorder = self._answering = None

    async def _post(self, connection, path, fields):
        body = json.dumps(self.identity | fields).encode()
        while (reply := await connection.send("POST", path, body))[0] in (409, 429):
            await asyncio.sleep(_RETRY_SECONDS)
        return reply[1]

    async def poll(self):
        taken = {}
        with contextlib.closing(self._polls), contextlib.closing(self._reports):
            while True:
                record = self.recorder.poll_fields() if self.recorder else {}
                reply = json.loads(await self._post(self._polls, "poll", taken | record))
                if self.recorder:
                    self.recorder.on_answer(reply)
                if order := reply["order"]:
                    taken |= {"trace": order["trace"], "action": order["action"]}
                    self._obey(order)
                if ask := reply.get("ask"):
                    taken["asked"] = ask["id"]
                    self._answer(ask)

    def _answer(self, ask):
        answer = ask | self.recorder.answer(ask["what"])
        self._answering = asyncio.create_task(self._post_once("answer", answer))

    async def _post_once(self, path, fields):
        """On a connection of its own, as the agent sends an answer."""
        with contextlib.closing(_Connection(self._fleet.port)) as connection:
            await self._post(connection, path, fields)

    def _obey(self, order):
        if order["action"] == "start":
            self._ended = asyncio.Event()
            self._tracing = asyncio.create_task(self._trace(order, self._ended))
        else:
            self._ended.set()

    async def _trace(self, order, ended):
        def report(state):
            return self._post(self._reports, "report", {"trace": order["trace"], "state": state})

        await asyncio.sleep(order["delay_ms"] / 1000)
        await report("running")
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(ended.wait(), order["duration_ms"] / 1000)
        await report("collecting")
        if self.index not in self._fleet.hung:
            await report("succeeded" if await self._deliver(order) else "failed")

    async def _deliver(self, order):
        if order["log_dir"]:
            folder = f"{order['log_dir']}/plugins/profile/{order['options']['session_id']}"
            self._fleet.write(f"{folder}/{self.name}.xplane.pb", self._fleet.data)
            return True
        path = f"traces/{order['trace']}/file?agent={self.identity['agent']}"
        return (await self._reports.send("PUT", path, self._fleet.data))[0] == 204


if __name__ == "__main__":
    with Fleet(int(sys.argv[1]), int(sys.argv[2]), Path(sys.argv[4]).read_bytes(), sys.argv[3]):
        sys.stdin.read()
