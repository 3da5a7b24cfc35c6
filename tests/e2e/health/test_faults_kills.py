"""Whenever the service is killed, what it has told an agent that it has is on disk."""

import gzip
import http.client
import itertools
import json
import random
import threading

from watching import incidents

NAMES = ["file\t1\tu\t\t/app/train.py\n", "at\t1\t0\t1\t9\t0\ttrain\n", "do\t2\t1\thost\t\n"]


class Teller:
    """A job that tells each fact once, and forgets it as soon as the service says that it has it.

    Chunk N is a sample of N + 1 ms. Every fifth of the first 50 has a thread that dies.
    """

    def __init__(self, port, target):
        self.port, self.target, self.names, self.chunks = port, target, 0, 0

    def tell_until_killed(self):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)
        try:
            while True:
                connection.request("POST", "/agent/v1/poll", json.dumps(self._message()))
                had = json.loads(connection.getresponse().read())["facts"]
                assert had["chunks"] >= self.chunks
                self.names, self.chunks = had["names"], had["chunks"]
        except (OSError, http.client.HTTPException):
            connection.close()

    def _message(self):
        n, from_ms = self.chunks, self.chunks * (self.chunks + 1) // 2
        text = "".join(NAMES[self.names :]) + f"t\t{n}\t{from_ms}\ns\t{n + 1}\t2\t1\n"
        text += f"raise\t{from_ms}\t0\tt\tE\tnumber {n}\n" if n % 5 == 0 and n < 50 else ""
        facts = {"age_ms": 10**8, "first_name": self.names, "text": text, "more": True}
        names = {"agent": self.target, "target": self.target, "run": "r", "host": "h"}
        return names | {"backend": "jax", "facts": facts}


def test_no_acknowledged_fact_or_incident_is_lost(serve, full):
    service, chance = serve("--stall-after-ms=0"), random.Random(1)
    tellers = [Teller(service.port, f"job-{n}") for n in range(3)]
    for _ in range(40 if full else 4):
        threads = [threading.Thread(target=teller.tell_until_killed) for teller in tellers]
        for thread in threads:
            thread.start()
        threading.Event().wait(chance.uniform(0.02, 0.3))
        service.kill()
        for thread in threads:
            thread.join()
        service.start()
        for teller in (teller for teller in tellers if teller.chunks):
            (run,) = service.get(f"/runs?target={teller.target}").expect(200)["runs"]
            lines = gzip.decompress(service.get(f"/runs/{run['id']}/recording").body).split(b"\n")
            samples = [int(line.split(b"\t")[1]) for line in lines if line.startswith(b"s\t")]
            assert samples == list(range(1, len(samples) + 1)) and len(samples) >= teller.chunks
            crashes = incidents(service, f"target={teller.target}&kind=crash")
            told = {f"number {n}." for n in itertools.islice(range(0, teller.chunks, 5), 10)}
            assert told <= {crash["verdict"].rpartition(": ")[2] for crash in crashes}
            assert len(crashes) == len({crash["verdict"] for crash in crashes})
    assert all(teller.chunks > 5 for teller in tellers)
