"""Asking the service how a job is."""

import re

from harness import ROOT, wait_until

JOBS = ROOT / "tests/e2e/health/jobs"


def planted(script, name):
    """FILE:LINE of the line that ends in `# Fault: NAME.`"""
    lines = (JOBS / script).read_text().splitlines()
    (number,) = (n for n, line in enumerate(lines, 1) if re.search(f"# Fault: {name}\\.$", line))
    return f"{JOBS / script}:{number}"


def short(source):
    """As a verdict writes it."""
    return source.rpartition("/")[2]


def incidents(service, query=""):
    return service.get(f"/incidents?limit=1000&{query}".rstrip("&")).expect(200)["incidents"]


def _verdicts(service, target):
    documents = service.get(f"/targets/{target}").json, *incidents(service)
    keys = "health", "kind", "hosts", "source", "count", "ended_at", "verdict"
    return "\n".join(str({key: it[key] for key in keys if key in it}) for it in documents)


def wait_for_incident(service, kind, target="default", also=lambda found: True, **fields):
    """The newest incident of that kind that has these fields."""

    def find():
        found = incidents(service, f"target={target}&kind={kind}")
        return next((one for one in found if one | fields == one and also(one)), None)

    try:
        return wait_until(find, f"a {kind} incident with {fields}")
    except AssertionError as error:
        raise AssertionError(f"{error}\n{_verdicts(service, target)}") from None


def wait_for_health(service, health, target="default", saying=""):
    """The target with its details, once it has this health and its verdict has these words."""

    def reached():
        found = service.get(f"/targets/{target}").json
        return found if found.get("health") == health and saying in found["verdict"] else None

    try:
        return wait_until(reached, f"the job to be {health}, saying {saying!r}")
    except AssertionError as error:
        raise AssertionError(f"{error}\n{_verdicts(service, target)}") from None
