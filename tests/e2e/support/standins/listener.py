"""A service that only listens to the recorder, so that tests see exactly what the agent sends."""

import collections
import http.server
import itertools
import json
import threading
from types import SimpleNamespace

from harness import wait_until

# The fields of each kind of line. A stack takes up the rest of its line, and any more are skipped.
NAMES = {
    "file": "number owner package name",
    "at": "number parent file line loop function generator",
    "do": "number parent activity callee",
    "program": "number sort name first_ms path size leaves carries",
    "set": "key value",
    "off": "part reason",
}
FIELDS = NAMES | {
    "t": "serial from_ms",
    "s": "ms path devices running cpu_ms late_ms traced",
    "l": "program count ago_ms",
    "o": "path cpu_percent role thread",
    "g": "device_kb host_kb cpu_ms machine_cpu_ms machine_idle_ms moved_kb children_cpu_ms",
    "compile": "at_ms path name eager ms tracing_ms cache nth cause detail"
    " equations hot_function hot_source hot_percent",
    "cleared": "at_ms path what",
    "large": "at_ms path name bytes function source",
    "checkpoint": "at_ms event step",
    "deaf": "from_ms to_ms",
    "stacks": "at_ms left_out",
    "thread": "name role count activity function source stack",
    "raise": "at_ms fatal thread name message activity function source stack",
    "exit": "at_ms how status function source message",
}

Frame = collections.namedtuple("Frame", "owner function source loop")


class Listener:
    """It holds each poll for `hold` seconds. Give a job `service=listener`.

    A fact has its `kind` and its FIELDS. With a path it also has the `frames` of that, outermost
    first, the `function` and `source` of the user's last, and a leaf's `activity` and `callee`.
    """

    def __init__(self, hold=0.1):
        self.facts, self.starts, self.polls, self.largest = [], [], [], 0
        self.serials = []  # Of the chunks that came, also of those that came again.
        self.step = None  # The program whose launches are the steps.
        self.is_away, self.refused = False, 0
        self._speakers, self._lock = collections.defaultdict(_Speaker), threading.Lock()
        self._hold, self._question = hold, SimpleNamespace(ask={"id": None}, answer=None)
        self._numbers, self._asking = itertools.count(), threading.Event()
        self._server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.listener = self
        self._server.handle_error = lambda *_: None  # A job that is killed resets its connections.
        self.agent_env = {"PATHPROF_URL": f"http://127.0.0.1:{self._server.server_port}"}

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def find(self, kind, where=lambda _: True, since=0, **fields):
        """The facts of that kind that have these fields."""
        wanted = {"kind": kind, **fields}.items()
        return [each for each in self.facts[since:] if wanted <= vars(each).items() and where(each)]

    def wait_for(self, kind, where=lambda _: True, since=0, **fields):
        try:
            return wait_until(lambda: self.find(kind, where, since, **fields), (kind, fields))[0]
        except AssertionError as error:
            raise AssertionError(f"{error}; the last were {self.find(kind)[-20:]}") from None

    def wait_for_next(self, kind, where=lambda _: True, **fields):
        return self.wait_for(kind, where, len(self.facts), **fields)

    def pose(self, what):
        """Returns a question whose `answer` is None until it has one."""
        ask = {"id": f"ask-{next(self._numbers)}", "what": what}
        self._question = question = SimpleNamespace(ask=ask, answer=None)
        self._asking.set()
        return question

    def ask(self, what):
        question = self.pose(what)
        return wait_until(lambda: question.answer, f"the answer to {what}")

    def take(self, route, body):
        """Returns the status and the answer."""
        if self.is_away:
            self.refused += 1
            return 503, None
        if route == "answer" and body["id"] == self._question.ask["id"]:
            self._question.answer = body
        had = self._hear(body["agent"], body["facts"]) if "facts" in body else None
        if route not in ("start", "poll"):
            return (200, {"facts": had}) if had else (204, None)
        (self.starts if route == "start" else self.polls).append(body)
        if had and not body["facts"]["more"] and not body.get("leaving"):
            self._asking.wait(self._hold)
        if route == "start":
            return 200, {"facts": had}
        self._asking.clear()
        ask = self._question.ask if self._question.ask["id"] != body.get("asked") else None
        return 200, {"order": None, "facts": had, "ask": ask}

    def _hear(self, agent, message):
        with self._lock:
            speaker, lines = self._speakers[agent], message["text"].split("\n")[:-1]
            facts = [_parse(*line.split("\t")) for line in lines]
            self.largest = max(self.largest, len(message["text"]))
            self.serials += [fact.serial for fact in facts if fact.kind == "t"]
            self.facts += speaker.take_new(message["first_name"], facts)
            return {"names": speaker.names, "chunks": speaker.chunks, "step": self.step}


class _Speaker:
    """What one process has said."""

    def __init__(self):
        self.names = self.chunks = 0
        self._files, self._nodes = {}, {0: {"frames": []}}

    def take_new(self, first_name, facts):
        names, new = itertools.count(first_name), []
        for fact in facts:
            if fact.kind in NAMES:
                is_new = next(names) == self.names
                self.names += is_new
            elif fact.kind == "t":
                is_new, self.chunks = fact.serial >= self.chunks, max(self.chunks, fact.serial + 1)
            if is_new:
                self._resolve(fact)
                new.append(fact)
        return new

    def _resolve(self, fact):
        if fact.kind == "file":
            self._files[fact.number] = fact
        elif fact.kind == "at":
            file, parent = self._files[fact.file], self._nodes[fact.parent]
            frame = Frame(file.owner, fact.function, f"{file.name}:{fact.line}", fact.loop)
            place = (
                {"function": frame.function, "source": frame.source} if file.owner == "u" else {}
            )
            self._nodes[fact.number] = parent | place | {"frames": [*parent["frames"], frame]}
        elif fact.kind == "do":
            doing = {"activity": fact.activity, "callee": fact.callee}
            self._nodes[fact.number] = self._nodes[fact.parent] | doing
        elif hasattr(fact, "path"):
            vars(fact).update(self._nodes[fact.path])


def _parse(kind, *texts):
    names = FIELDS[kind].split()
    values = [int(text) if text.removeprefix("-").isdecimal() else text for text in texts]
    if names[-1] == "stack":
        values[len(names) - 1 :] = ["\t".join(texts[len(names) - 1 :])]
    return SimpleNamespace(kind=kind, **dict(zip(names, values[: len(names)], strict=True)))


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status, answer = self.server.listener.take(self.path.rpartition("/")[2], body)
        data = json.dumps(answer).encode() if answer else b""
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass
