import subprocess
import sys

import httpx
import pytest
import yaml

from samples.lights import LightService
from tests.support.outside import ROOT


@pytest.fixture
def service():
    with LightService() as service:
        yield service


def test_a_change_keeps_what_it_leaves_out(service):
    before = httpx.get(f"{service.url}/Light").json()
    changed = httpx.post(f"{service.url}/Light/3", json={"isOn": False}).json()
    assert changed == before[2] | {"isOn": False} != before[2]
    assert httpx.get(f"{service.url}/Light").json() == [*before[:2], changed, before[3]]


@pytest.mark.parametrize(
    ("id", "body", "status", "words"),
    [
        (9, '{"isOn": true}', 404, "no light"),
        (1, '{"isOn": false, "brightness": 101}', 400, "brightness must be"),
        (1, '{"hexColor": "red"}', 400, "hexColor must be"),
        (1, '{"isOn": "no"}', 400, "isOn must be"),
        (1, '{"name": "Hall"}', 400, "any of isOn"),
        (1, "{", 400, "not a valid change"),
    ],
)
def test_a_refused_change_says_why_and_changes_nothing(service, id, body, status, words):
    before = httpx.get(f"{service.url}/Light").json()
    response = httpx.post(f"{service.url}/Light/{id}", content=body)
    assert response.status_code == status
    assert words in response.json()["error"]
    assert httpx.get(f"{service.url}/Light").json() == before


def test_it_runs_by_itself_and_serves_its_document():
    command = [sys.executable, "-m", "samples.lights", "--port", "0"]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as process:
        try:
            document = yaml.safe_load(httpx.get(process.stdout.readline().split()[-1]).text)
        finally:
            process.terminate()
    assert list(document["paths"]) == ["/Light", "/Light/{id}"]
