"""Credentials are taken out of the job's text before it leaves the job, and the rest stays."""

import os
import random
import string
import urllib.parse

import pytest
from agent_jobs.recorded import *  # noqa: F403
from harness import failed, wait_until
from pathprof._guest import credentials

# What hides in each place of the text is *** afterwards.
FORMS = [
    "postgres://trainer:{}@db.internal:5432/runs",
    "redis://:{}@cache/0",
    "https://{}@github.com/team/data.git",
    "https://storage.example/shard-17?{}",
    "'s3://bucket/key?{}'",
    "url: /shard-17?{query}",
    "Authorization: {header}",
    "proxy-authorization={header}",
    "{{'Authorization': '{header}', 'Accept': '*/*'}}",
    "[(b'authorization', b'{header}')]",
    "Cookie: {cookies}",
    "Bearer {}",
    "HF_TOKEN={}",
    "WANDB_API_KEY={}",
    "OPENAI_KEY={}",
    "AWS_SECRET_ACCESS_KEY = {}",
    "PGPASSWORD={}",
    "Config(password='{phrase}', port=5432)",
    "Config(api_key={}, port=5432)",
    "{{'client_secret': '{phrase}', 'region': 'eu'}}",
    '{{"accessToken":"{}","expires":3600}}',
    '"{{\\"token\\": \\"{}\\"}}"',
    "environ['DB_PASS'] = '{phrase}'",
    "X-Api-Key: {}",
    "token: {}",
    "login --token {} --verbose",
    "['login', '--password', '{phrase}', '-v']",
    "['login', '--hf-token={}']",
    "-----BEGIN RSA PRIVATE KEY-----{}-----END RSA PRIVATE KEY-----",
]
HARMLESS = [
    "corrupt record in shard 17",
    "KeyError: 'token'",
    "tokens: int32[8,33] -> int32[8,34]",
    "max_tokens=512, tokenizer=gemma, pad_token_id=0, eos_token='</s>'",
    "key=dropout, rng_key: 7, sort_keys=True",
    "could not refresh the token: connection refused",
    "the password is wrong",
    "a Bearer token is needed",
    "expected one of ['token', 'word']",
    "no such file: TOKEN_FILE=/run/secrets/token",
    "http://127.0.0.1:8642/packages/jax@0.10",
    "gs://bucket/logs, ssh://git@host/data, and me@example.com",
    "Is the shape (8, 128)? Did you mean x?",
    "PWD=/app author=ada compass=north",
    "token == other",
]


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    monkeypatch.setattr(os, "environ", {"TOKENIZERS_PARALLELISM": "false", "USE_TOKEN": "true"})
    return os.environ


def new_secret(chance):
    middle = chance.choices(string.ascii_letters + string.digits + "_-+.~", k=chance.randint(6, 60))
    return f"{chance.choice(string.ascii_letters)}{''.join(middle)}{chance.randrange(10)}"


def fill(form, chance):
    """The text, and what must be left of it."""
    one, other = new_secret(chance), new_secret(chance)
    secrets = {
        "query": f"expires=60&sig={one}",
        "header": chance.choice([one, f"Basic {one}==", f"Bearer {one}", f"token {one}"]),
        "cookies": f"session={one}; csrf={other}",
        "phrase": f"{one} , {other}",
    }
    return form.format(one, **secrets), form.format("***", **dict.fromkeys(secrets, "***"))


@pytest.mark.parametrize("seed", range(4))
def test_in_any_mixture_every_secret_goes_and_all_else_stays(environment, seed):
    chance = random.Random(seed)
    for _ in range(300):
        secret = environment["DATA_SERVICE_TOKEN"] = f"{new_secret(chance)}/\n{new_secret(chance)}"
        written = secret, repr(secret)[1:-1], urllib.parse.quote(secret, safe="")
        pieces = [
            *(fill(form, chance) for form in chance.sample(FORMS, 3)),
            *((text, text) for text in chance.sample(HARMLESS, 3)),
            (f"refused{chance.choice(written)}here", "refused***here"),
        ]
        chance.shuffle(pieces)
        between = chance.choice([" (then) ", "\n", ", and "])
        given, expected = map(between.join, zip(*pieces, strict=True))
        assert credentials.remove(given) == expected
        assert credentials.remove(expected) == expected


@pytest.mark.parametrize(
    ("given", "left"),
    [
        ("mysql://root:p@ss/w0rd?@db/runs failed", "mysql://root:***@db/runs failed"),
        ("amqp://a:1234@one,amqp://b:5678@two", "amqp://a:***@one,amqp://b:***@two"),
        ("(see https://host/a?key=1&b=2).", "(see https://host/a?***)."),
        ("password: swordfish", "password: ***"),
        ("password=a,b;c) is wrong", "password=***) is wrong"),
        ("password='it\\'s cut sho", "password='***"),
        ('Authorization: Digest user="a", response="b" failed', "Authorization: *** failed"),
        ("pin abcd, not abcde", "pin ***, not abcde"),
    ],
)
def test_awkward_secrets_go_whole(environment, given, left):
    environment["DB_PASSWORD"] = "abcd"
    assert credentials.remove(given) == left


@pytest.mark.parametrize("piece", ["a", "a://b:", "token=", "token='", "x?y", "cookie:a=", "\\"])
def test_a_huge_text_is_dealt_with(piece):
    assert len(credentials.remove(piece * 1_000_000)) <= 2 * credentials.MOST_CHARACTERS


SECRETS = {"HF_TOKEN": "hf_zzTop5ecretzz"}
LEAK = (
    "https://ada:zzhunter2zz@data.example/a?sig=zzSignedzz as ' + os.environ['HF_TOKEN'] + ' failed"
)
LEFT = "https://ada:***@data.example/a?*** as *** failed"


def test_exceptions_and_the_names_of_threads_are_sent_without_them(listener, recorded):
    job = recorded("import threading", env=SECRETS)
    job.do(f"""
        def load():
            raise OSError(padding + '{LEAK}')

        padding = ''
        threading.Thread(target=load, name='{LEAK}').start()
        threading.Thread(target=time.sleep, args=[600], name='{LEAK}', daemon=True).start()
    """)
    event = listener.wait_for("raise", fatal=False)
    assert (event.message, event.thread) == (LEFT, LEFT)
    assert LEFT in [thread["name"] for thread in listener.ask("stacks")["threads"]]
    job.tell("padding = 'x' * 494 + ' '; load()")  # The limit falls inside the password.
    assert listener.wait_for("raise", fatal=True).message.endswith("//ada:***@d")
    assert job.wait() == 1 and "zzhunter2zz" in job.output  # Its own traceback is its business.
    assert "zz" not in repr(listener.facts)


def test_a_failed_trace_is_reported_and_a_fault_logged_without_them(service, puppet):
    job = puppet(service, "import jax", env=SECRETS)
    job.do(f"""
        def fail(*_, **__):
            raise RuntimeError('{LEAK}') from OSError('password=zzCausezz')

        start, jax.profiler.start_trace = jax.profiler.start_trace, fail
    """)
    said = f"RuntimeError: {LEFT} (password=***)"
    assert failed(service.trace(duration_ms=10), "target_error")["message"].endswith(said)
    job.do("sys.modules['pathprof._agent.job_record'].JobRecord.describe = fail; start('own')")
    wait_until(lambda: said in job.output)
    assert "zz" not in job.output
