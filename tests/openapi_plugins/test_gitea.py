"""Ordinary jobs on a real Gitea, done by a stand-in model that sees only the request."""

import asyncio
import io
import json
import re
import zipfile
from collections import Counter

import pytest

from agent_pipeline import Agent, File, Limits
from openapi_plugins import OpenAPIPlugin
from tests.support.gitea import PASSWORD, Gitea
from tests.support.model_server import call
from tests.support.outside import program
from tests.support.programs import run_python, run_sample

LABELS = [("bug", "feature", "question", "docs")[n * n % 7 % 4 if n % 5 else 3] for n in range(400)]
SHOP = {"owner": "acme", "repo": "shop"}


@pytest.fixture(scope="module")
def gitea(tmp_path_factory):
    program("gitea")
    with Gitea(tmp_path_factory.mktemp("gitea")) as server:
        server.add_repository("acme", "shop", LABELS)
        yield server


@pytest.fixture(scope="module")
async def document(gitea):
    plugin = await OpenAPIPlugin.load(f"{gitea.url}/swagger.v1.json", credentials={"BasicAuth": ("ada", PASSWORD)})
    assert len(plugin.warnings) < 20
    return plugin.document


def plugin_of(gitea, document, **options):
    def as_the_user(request, metadata):
        request.headers["Authorization"] = f"token {gitea.tokens[metadata['context'].user or 'ada']}"

    return OpenAPIPlugin(document, name="git", server_url=f"{gitea.url}/api/v1", **{"auth": as_the_user} | options)


def results_in(request):
    return [json.loads(message["content"]) for message in request["messages"] if message["role"] == "tool"]


def test_the_sample_counts_400_issues_by_label_in_few_tokens(gitea, model):
    def count(request):
        if results := results_in(request):
            return json.dumps(Counter(label["name"] for issue in results[0] for label in issue["labels"]))
        [tool] = [each["function"] for each in request["tools"] if each["function"]["name"] == "git-issueListIssues"]
        offered = tool["parameters"]["properties"]
        assert "_all_pages" in offered
        assert re.search(r"labels\{[^}]*\bname\b", offered["_fields"]["description"])
        return call(tool["name"], **SHOP, _all_pages=True, _fields=["labels.name"])

    model.always = count
    settings = {"GITEA_URL": gitea.url, "GITEA_TOKEN": gitea.tokens["ada"], "GITEA_REPOSITORY": "acme/shop"}
    assert json.loads(run_sample("openapi_large_api.py", model=model, **settings)) == Counter(LABELS)
    tokens = sum(int(headers["content-length"]) for headers in model.headers) // 4
    print(tokens, "input tokens")
    assert tokens < 16_000


def test_the_sample_of_code_mode_finds_the_function_and_counts_400_issues_in_under_3200_tokens(gitea, model):
    def count(request):
        results = [message["content"] for message in request["messages"] if message["role"] == "tool"]
        if not results:
            return call("find_functions", query="list the issues of a repository")
        if len(results) == 2:
            return results[1]
        name, arguments, shape = re.match(r"async def (\w+)\((.*)\) -> (.*)", results[0]).groups()
        assert "_all_pages" in arguments
        assert re.search(r"labels: list\[\{[^}]*\bname: str", shape)
        code = f"""import collections, json
issues = await {name}(owner="acme", repo="shop", _all_pages=True)
json.dumps(collections.Counter(label["name"] for issue in issues for label in issue["labels"]))"""
        return call("run_python", code=code)

    model.always = count
    settings = {"GITEA_URL": gitea.url, "GITEA_TOKEN": gitea.tokens["ada"], "GITEA_REPOSITORY": "acme/shop"}
    assert json.loads(run_sample("code_mode.py", model=model, **settings)) == Counter(LABELS)
    tokens = sum(int(headers["content-length"]) for headers in model.headers) // 4
    print(tokens, "input tokens")
    assert tokens < 3200


@pytest.mark.parametrize(
    ("asked", "limits"),
    [
        ({}, Limits(model_calls=50)),
        ({"limit": 200}, Limits(model_calls=50)),
        ({"limit": 200}, Limits(result_chars=None)),
    ],
)
async def test_with_no_option_a_model_that_follows_the_notes_sees_every_issue(gitea, document, model, asked, limits):
    def follow(request):
        results = results_in(request)
        if not results or isinstance(results[-1], dict):
            return call("git-issueListIssues", **(results[-1]["next_arguments"] if results else SHOP | asked))
        pages = [*(result["data"] for result in results[:-1]), results[-1]]
        return json.dumps([results[0]["total"], sorted(issue["number"] for page in pages for issue in page)])

    model.always = follow
    async with plugin_of(gitea, document, include="issueListIssues") as git, model.client() as client:
        response = await Agent(client, tools=[git], limits=limits).run("List all issues.")
    assert json.loads(response.text) == [400, list(range(1, 401))]


async def test_two_users_attach_their_zip_files_at_once_each_as_themselves(gitea, document, model):
    def zipped(user):
        with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
            archive.writestr("log.bin", user.encode() + bytes(range(256)))
        return content.getvalue()

    def attach(request):
        if not (results := results_in(request)):
            return call("git-userGetCurrent")
        if len(results) == 1:
            return call("git-issueCreateIssue", owner="ada", repo="logs", title=f"From {results[0]['login']}")
        if len(results) == 2:
            [reference] = re.findall(r"file:[0-9a-f]{8}", json.dumps(request["messages"]))
            return call(
                "git-issueCreateIssueAttachment",
                owner="ada",
                repo="logs",
                index=results[1]["number"],
                attachment=reference,
            )
        return json.dumps([results[1]["user"]["login"], results[2]["name"], results[2]["browser_download_url"]])

    gitea.post("/user/repos", name="logs")
    model.always, files = attach, {user: zipped(user) for user in gitea.tokens}
    chosen = ["userGetCurrent", "issueCreateIssue", "issueCreateIssueAttachment"]
    async with plugin_of(gitea, document, include=chosen) as git, model.client() as client:
        agent = Agent(client, tools=[git])
        runs = [agent.run(["Report this.", File(files[user], name=f"{user}.zip")], user=user) for user in files]
        responses = await asyncio.gather(*runs)
    for user, response in zip(files, responses, strict=True):
        author, name, url = json.loads(response.text)
        assert (author, name, gitea.api.get(url).content) == (user, f"{user}.zip", files[user])


async def test_a_name_in_the_sudo_header_stays_in_results(gitea, document):
    def sudo(request, metadata):
        request.headers.update({"Authorization": f"token {gitea.tokens['ada']}", "Sudo": "grace_hopper"})

    async with plugin_of(gitea, document, auth=sudo) as git:
        assert (await git.tool("userGetCurrent").invoke({}))["login"] == "grace_hopper"


def test_the_command_signs_in_for_the_document_and_fetches_all_pages(gitea):
    command = ["-m", "agent_cli", "openapi", "call", f"{gitea.url}/swagger.v1.json", "issueListIssues"]
    flags = ["--header", "Authorization=LOGIN", "--all-pages", "--fields", "number,labels.name"]
    issues = json.loads(run_python(*command, "owner=acme", "repo=shop", *flags, LOGIN=f"token {gitea.tokens['ada']}"))
    expected = [{"number": number, "labels": [{"name": label}]} for number, label in enumerate(LABELS, 1)]
    assert sorted(issues, key=lambda issue: issue["number"]) == expected
