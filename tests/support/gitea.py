"""A real Gitea on loopback, from PATH, that lets nobody in without a login."""

import getpass
import os
import sqlite3
import subprocess
import time
from contextlib import closing, suppress

import httpx

from tests.support.services import free_port

PASSWORD = "a-password-for-tests"
SETTINGS = """
RUN_USER = {user}
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
PATH = {folder}/gitea.db
[security]
INSTALL_LOCK = true
[service]
REQUIRE_SIGNIN_VIEW = true
[indexer]
ISSUE_INDEXER_TYPE = db
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Error
"""


class Gitea:
    """For the length of a `with` block. `tokens` has those of ada, who is its administrator, and of grace."""

    def __init__(self, folder):
        self._folder, self._port = folder, free_port()
        self.url = f"http://127.0.0.1:{self._port}"
        self._command = ["gitea", "--work-path", str(folder), "--config", str(folder / "app.ini")]
        self._environment = os.environ | {"HOME": str(folder), "USER": getpass.getuser()}

    def __enter__(self):
        settings = SETTINGS.format(user=getpass.getuser(), port=self._port, folder=self._folder)
        (self._folder / "app.ini").write_text(settings)
        with (self._folder / "log").open("w") as log:
            self._process = subprocess.Popen([*self._command, "web"], env=self._environment, stdout=log, stderr=log)
        self.api = httpx.Client(base_url=f"{self.url}/api/v1", timeout=60, trust_env=False)
        try:
            self._wait()
            self._add_users()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exc_info):
        self.api.close()
        self._process.kill()
        self._process.wait()

    def _wait(self):
        deadline = time.monotonic() + 120
        while self._process.poll() is None and time.monotonic() < deadline:
            with suppress(httpx.TransportError):
                return self.api.get("/version")
            time.sleep(0.1)
        raise RuntimeError(f"Gitea did not start: {(self._folder / 'log').read_text()[-2000:]}")

    def _add_users(self):
        create = ["admin", "user", "create", "--admin", "--username=ada", "--email=ada@example.org"]
        command = [*self._command, *create, f"--password={PASSWORD}", "--must-change-password=false"]
        subprocess.run(command, env=self._environment, check=True, capture_output=True)
        self.tokens = {"ada": self._token("ada")}
        self.api.headers["Authorization"] = f"token {self.tokens['ada']}"
        grace = {"username": "grace_hopper", "email": "grace@example.org", "password": PASSWORD}
        self.post("/admin/users", **grace, must_change_password=False)
        self.tokens["grace_hopper"] = self._token("grace_hopper")

    def _token(self, user):
        answer = self.api.post(f"/users/{user}/tokens", json={"name": "test", "scopes": ["all"]}, auth=(user, PASSWORD))
        return answer.raise_for_status().json()["sha1"]

    def post(self, path, **body):
        return self.api.post(path, json=body).raise_for_status().json()

    def add_repository(self, owner, name, labels):
        """With one issue for each of `labels`. All but the first are copied in the database, which is far quicker."""
        self.post("/orgs", username=owner)
        self.post(f"/orgs/{owner}/repos", name=name)
        route = f"/repos/{owner}/{name}"
        ids = {label: self.post(f"{route}/labels", name=label, color="#336699")["id"] for label in set(labels)}
        first = self.post(f"{route}/issues", title="Issue 1", body="It broke. " * 20, labels=[ids[labels[0]]])["id"]
        with closing(sqlite3.connect(self._folder / "gitea.db", timeout=60)) as database, database:
            columns = [row[1] for row in database.execute("PRAGMA table_info(issue)")]
            same = ", ".join(f'"{column}"' for column in columns if column not in ("id", "index", "name"))
            copy = f'INSERT INTO issue ("index", name, {same}) SELECT ?, ?, {same} FROM issue WHERE id = ?'
            for number, label in enumerate(labels[1:], 2):
                issue = database.execute(copy, (number, f"Issue {number}", first)).lastrowid
                database.execute("INSERT INTO issue_label (issue_id, label_id) VALUES (?, ?)", (issue, ids[label]))
