"""As much of the Hub as the real client needs, served on 127.0.0.1, with failures on request."""

import base64
import hashlib
import json
import re
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import evaluate
import huggingface_hub
import transformers.utils.hub
from huggingface_hub import constants

USER, TOKEN, READ_TOKEN = "me", "hf_write", "hf_read"


@dataclass
class Repo:
    private: bool
    refs: dict = field(default_factory=lambda: {"main": "0" * 40})
    commits: dict = field(default_factory=lambda: {"0" * 40: {}})  # each one's files

    def sha(self, revision):
        return revision if revision in self.commits else self.refs.get(revision)

    def files(self, revision="main"):
        return self.commits[self.sha(revision)]

    def commit(self, revision, files, create_pr=False):
        sha = hashlib.sha1(f"{id(self)} {len(self.commits)}".encode()).hexdigest()
        self.commits[sha] = self.files(revision) | files
        self.refs["refs/pr/1" if create_pr else revision] = sha
        return sha


class Hub(ThreadingHTTPServer):
    """`repos` are keyed as in addresses: "me/model" or "spaces/me/app". `commit_fault` is a status or "drop"."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repos, self.requests, self.commit_fault = {}, [], None

    def seed(self, repo_id, folder):
        self.repos[repo_id] = Repo(private=False)
        return self.repos[repo_id].commit("main", {file.name: file.read_bytes() for file in folder.iterdir()})


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, status, body, **headers):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def route(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        path = urlsplit(self.path).path
        self.server.requests.append(path)
        if path == "/api/validate-yaml":
            return self.reply(200, {})
        if self.command == "POST" and self.token != TOKEN:
            return self.reply(403 if self.token == READ_TOKEN else 401, {"error": "No write access"})
        if path == "/api/repos/create":
            return self.create(json.loads(self.body))
        found = re.fullmatch(r"/(?:api/)?(?:models/)?((?:spaces/)?[^/]+/[^/]+)(?:/(\w+)/([^/]+)/?(.*))?", path)
        repo = self.server.repos.get(found[1]) if found else None
        if repo is None or (repo.private and self.token not in (TOKEN, READ_TOKEN)):
            return self.reply(404, {"error": "Not found"}, X_Error_Code="RepoNotFound")
        self.repo_id, action, revision = found[1], found[2] or "revision", unquote(found[3] or "main")
        if action != "branch" and repo.sha(revision) is None:
            return self.reply(404, {"error": "No such revision"}, X_Error_Code="RevisionNotFound")
        return getattr(self, f"on_{action}")(repo, revision, unquote(found[4] or ""))

    do_GET = do_HEAD = do_POST = route

    def create(self, asked):
        key = ("spaces/" if asked.get("type") == "space" else "") + f"{asked['organization'] or USER}/{asked['name']}"
        status = 409 if key in self.server.repos else 200
        self.server.repos.setdefault(key, Repo(private=asked.get("visibility") == "private"))
        self.reply(status, {"url": f"{self.server.url}/{key}"})

    def on_branch(self, repo, branch, _):
        status = 409 if branch in repo.refs else 200
        repo.refs.setdefault(branch, repo.refs["main"])
        self.reply(status, {})

    def on_preupload(self, *_):
        paths = [file["path"] for file in json.loads(self.body)["files"]]
        self.reply(200, {"files": [{"path": path, "uploadMode": "regular", "shouldIgnore": False} for path in paths]})

    def on_commit(self, repo, revision, _):
        if self.server.commit_fault == "drop":
            return None
        if self.server.commit_fault:
            return self.reply(self.server.commit_fault, {"error": "Storage is full"})
        values = [line["value"] for line in map(json.loads, self.body.splitlines()) if line["key"] == "file"]
        files = {value["path"]: base64.b64decode(value["content"]) for value in values}
        sha, page = repo.commit(revision, files, "create_pr" in self.path), f"{self.server.url}/{self.repo_id}"
        for line in map(json.loads, self.body.splitlines()):
            if line["key"] == "deletedFile":
                del repo.files(sha)[line["value"]["path"]]
        urls = {"commitUrl": f"{page}/commit/{sha}", "pullRequestUrl": f"{page}/discussions/1"}
        return self.reply(200, {"commitOid": sha} | urls)

    def on_revision(self, repo, revision, _):
        siblings = [{"rfilename": path} for path in repo.files(revision)]
        self.reply(200, {"id": self.repo_id, "sha": repo.sha(revision), "private": repo.private, "siblings": siblings})

    def on_tree(self, repo, revision, folder):
        files = {path: data for path, data in repo.files(revision).items() if path.startswith(folder)}
        self.reply(
            200, [{"type": "file", "path": p, "size": len(data), "oid": _etag(data)} for p, data in files.items()]
        )

    def on_resolve(self, repo, revision, path):
        if (data := repo.files(revision).get(path)) is None:
            return self.reply(404, {}, X_Error_Code="EntryNotFound", X_Repo_Commit=repo.sha(revision))
        return self.reply(200, data, ETag=f'"{_etag(data)}"', X_Repo_Commit=repo.sha(revision))


def _etag(data):
    return hashlib.sha1(data).hexdigest()


@contextmanager
def serving(monkeypatch, home):
    """A running `Hub` that every client in this process talks to, logged in as `USER`, with its cache in `home`."""
    with Hub() as hub:
        threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        # The libraries read HF_ENDPOINT and their like once, on import.
        settings = {
            "ENDPOINT": hub.url,
            "HUGGINGFACE_CO_URL_TEMPLATE": hub.url + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(home / "cache"),
            "HF_TOKEN_PATH": str(home / "token"),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_TELEMETRY": True,
        }
        for name, value in settings.items():
            monkeypatch.setattr(constants, name, value)
        monkeypatch.setattr(huggingface_hub.hf_api.api, "endpoint", hub.url)
        monkeypatch.setattr(transformers.utils.hub, "_hf_api", None)
        monkeypatch.setattr(evaluate.config, "HUB_EVALUATE_URL", hub.url + "/spaces/{path}/resolve/{revision}/{name}")
        monkeypatch.setattr(evaluate.config, "HF_EVALUATE_OFFLINE", False)
        monkeypatch.setattr(evaluate.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
        monkeypatch.setenv("HF_HUB_OFFLINE", "0")
        monkeypatch.setenv("HF_TOKEN", TOKEN)
        try:
            yield hub
        finally:
            hub.shutdown()
