"""Which values are masked, where, and in which spellings."""

import base64
import html
import json
import random
import shlex
from urllib.parse import quote, quote_plus

import pytest

from app_server.excerpts import excerpt
from app_server.sandbox.access import UNCONFINED
from app_server.secrets.formats import assignments
from app_server.secrets.masks import Masks
from app_server.secrets.output import UnreadOutput
from app_server.secrets.recognition import secrets_among

TOKEN = "zq81-Vx7fKd02mLp9RtY4wEe6Hn3"
AWKWARD = "p@ss/w\"0rd&<é>'+$9 x"


def masks_of(env_file):
    return Masks().extended(secrets_among(assignments(env_file)))


@pytest.mark.parametrize(
    ("line", "shown"),
    [
        (f"API_KEY={TOKEN}", "API_KEY=[secret:API_KEY]"),
        (f"export apiToken='{TOKEN}' # mine", "export apiToken='[secret:apiToken]' # mine"),
        (f"# OLD_SECRET={TOKEN}", "# OLD_SECRET=[secret:OLD_SECRET]"),
        (f"A_KEY={TOKEN}\nA_KEY=x{TOKEN}", "A_KEY=[secret:A_KEY]\nA_KEY=[secret:A_KEY#2]"),
        (f'AUTH="Bearer {TOKEN}"', 'AUTH="Bearer [secret:AUTH]"'),
        (r'A_KEY="ab\"12\\cd34"', 'A_KEY="[secret:A_KEY:escaped]"'),
        ("DB_PASS=hunter2", "DB_PASS=[secret:DB_PASS]"),
        ("DB_PASS=$ecretive", "DB_PASS=[secret:DB_PASS]"),
        ("DB=pg://me:me@db/me", "DB=pg://me:[secret:DB.password]@db/me"),
        ("DB=redis://:a%40b12345@db", "DB=redis://:[secret:DB.password]@db"),
        (f"R=https://a,https://{TOKEN}@b", "R=https://a,https://[secret:R.token]@b"),
        (f"RPC=https://a/?v=2&apikey={TOKEN}", "RPC=https://a/?v=2&apikey=[secret:RPC.apikey]"),
        (f"A_PROXY=me:{TOKEN}@p:80", "A_PROXY=me:[secret:A_PROXY.password]@p:80"),
        ("DB=Server=a;Password=b1;", "DB=Server=a;Password=[secret:DB.Password];"),
        (f"WEBHOOK_URL=https://a/{TOKEN}", "WEBHOOK_URL=[secret:WEBHOOK_URL]"),
    ],
)
def test_a_secret_is_masked_once(line, shown):
    masks = masks_of(line)
    assert (masks.apply(line), masks.apply(shown)) == (shown, shown)


@pytest.mark.parametrize(
    "line",
    [
        "PORT=3000",
        "BUILD_ID=8f3a9c1d2e7b",
        "USE_TOKEN=true",
        "MAX_TOKENS=4096",
        "TOKEN_LIFE=15m",
        "API_KEY=",
        "API_KEY=${OTHER_KEY}",
        "TOKEN_URL=https://login.example/oauth2/token",
        "KEY_FILE=certs/server-2.pem",
        "SSH_KEY=/home/me/.ssh/id_ed25519",
        "REMOTE=ssh://git@example.com:22/a.git",
    ],
)
def test_a_setting_is_left_alone(line):
    assert masks_of(line).apply(line) == line


def test_an_ordinary_word_is_masked_only_beside_its_key():
    masks = masks_of("DB_PASSWORD=postgres\nDB=pg://postgres:postgres@db\nJWT_SECRET=secret")
    unrelated = "chown postgres:postgres data # a secret; DB_PASSWORD=postgresql"
    assert masks.apply(unrelated) == unrelated
    assert masks.apply('{"DB_PASSWORD": "postgres"}') == '{"DB_PASSWORD": "[secret:DB_PASSWORD]"}'


@pytest.mark.parametrize(
    "encode",
    [
        json.dumps,
        lambda text: json.dumps(text, ensure_ascii=False),
        lambda text: json.dumps(json.dumps(text)),
        repr,
        shlex.quote,
        html.escape,
        quote,
        quote_plus,
        *(lambda text, n=n: base64.b64encode(b"u" * n + text.encode()).decode() for n in range(3)),
    ],
)
def test_a_value_is_recognised_when_re_encoded(encode):
    shown = Masks().extended(secrets_among([("A_KEY", AWKWARD)])).apply(encode(AWKWARD))
    before, _, rest = shown.partition("[secret:A_KEY:")
    assert rest
    assert len(before + rest.partition("]")[2]) <= 6


@pytest.mark.parametrize("prefix", ["sk_live_", "ghp_", "xoxb-"])
def test_a_well_known_kind_of_key_is_masked_under_any_name(prefix):
    text = f"SHOP={prefix}{'aB3' * 8}\nMODEL=hf_transformers_backend_for_tests\n"
    assert masks_of(text).apply(text) == text.replace(f"{prefix}{'aB3' * 8}", "[secret:SHOP]")


def test_each_line_of_a_private_key_is_masked():
    masks = masks_of(f'A_KEY="-----BEGIN KEY-----\n{TOKEN}\n{TOKEN[::-1]}\n-----END KEY-----"')
    shown = masks.apply(f"1 -----BEGIN KEY-----\r\n2 {TOKEN}\r\n3 {TOKEN[::-1]}\r\n")
    assert shown == "1 -----BEGIN KEY-----\r\n2 [secret:A_KEY:line2]\r\n3 [secret:A_KEY:line3]\r\n"


def test_no_cut_or_poll_shows_more_than_three_characters_of_a_secret():
    generator, masks = random.Random(1), masks_of(f"A_KEY={TOKEN}")
    pieces = [TOKEN[at : at + 4] for at in range(len(TOKEN) - 3)]
    for _ in range(1000):
        text = "".join(generator.choices([TOKEN, " ", "é\n"], k=generator.randint(1, 40)))
        cuts = sorted(generator.choices(range(len(text)), k=generator.randint(0, 5)))
        output, limit = (
            UnreadOutput(generator.randint(100, 300), generator.randint(100, 300), UNCONFINED),
            generator.randint(0, 200),
        )
        for start, end in zip([0, *cuts], [*cuts, len(text)], strict=True):
            output.add(text[start:end], end - start)
            kept = output.read(masks, more_to_come=end < len(text))
            shown = excerpt(kept, limit) + kept.start  # The second is what a file would hold.
            assert not any(piece in shown for piece in pieces), shown
