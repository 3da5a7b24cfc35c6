"""In a real distributed job, the host that the others wait for is named."""

import signal

from harness import Job, free_port, succeeded, wait_until
from watching import JOBS, incidents, planted, short, wait_for_health, wait_for_incident

HOSTS = ["host-0", "host-1", "host-2"]


def test_the_odd_host_is_named(serve, launch, tmp_path):
    service, start, port = serve("--stall-after-ms=3000"), launch("job", Job), free_port()
    fault = tmp_path / "fault"
    fault.write_text("straggler")
    jobs = [
        start(
            JOBS / "three_hosts.py",
            rank,
            port,
            fault,
            service=service,
            env={"PATHPROF_HOST_NAME": name},
        )
        for rank, name in enumerate(HOSTS)
    ]
    check_straggler(service)
    fault.write_text("hang")
    check_hang(service)

    jobs[0].signal(signal.SIGSTOP)
    stacks = service.get("/targets/default/stacks").expect(200)
    jobs[0].signal(signal.SIGCONT)
    assert stacks["silent_hosts"] == ["host-0"]
    assert stacks["verdict"].startswith("host-0 does not answer")

    fault.write_text("")
    wait_until(lambda: incidents(service, "kind=stall")[0]["ended_at"], "the stall to end")


def check_straggler(service):
    """It was slow from the first step, so only the other hosts show what is usual."""
    line = planted("three_hosts.py", "straggler")
    target = wait_for_health(service, "slow", saying="the other hosts wait for host-1")
    assert f"load_batch ({short(line)})" in target["verdict"]
    assert (target["time_host"], target["time"][0]["source"]) == ("host-1", line)

    summary = service.summary(succeeded(service.trace(steps=8)))
    (finding,) = (found for found in summary["findings"] if found["code"] == "slow_host")
    assert (finding["host"], finding["source"]) == ("host-1", line)
    assert short(line) in summary["verdict"]


def check_hang(service):
    line = planted("three_hosts.py", "hang")
    found = wait_for_incident(service, "stall", hosts=["host-2"], source=line)
    odd = f"host-2 is in load_batch ({short(line)}), while host-0 and host-1 are waiting"
    assert odd in found["verdict"]
    assert odd in wait_for_health(service, "stalled")["verdict"]
    for stacks in found["stacks"], service.get("/targets/default/stacks").expect(200):
        loops = [group["hosts"] for group in stacks["groups"] if group["loop"]]
        assert (loops, stacks["silent_hosts"]) == ([["host-2"], HOSTS[:2]], [])
