"""Loopback servers that answer as the hub and its content network do."""

import hashlib
import json
import os
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

REPO = "acme/tiny"


def unchanged(method, path, *answer):
    return answer


def forget_absent_files(home):
    """Leaves the cache as `hf download` fills it, with no marks of the files that a commit lacks."""
    for marks in list(home.glob("hub/*/.no_exist")):
        shutil.rmtree(marks)


class Server(ThreadingHTTPServer):
    """`answer(path)` gives a status, headers and a body, which `tamper` may change."""

    def __init__(self, answer):
        super().__init__(("127.0.0.1", 0), Handler)
        self.answer = answer
        self.tamper = unchanged
        self.requests = []
        self.ranges = []
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def stop(self):
        self.shutdown()
        self.server_close()

    def tokens(self):
        return {token for _, _, token in self.requests}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.command, self.path, self.headers["Authorization"]))
        status, headers, body = self.server.answer(self.path)
        start = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").removesuffix("-"))
        self.server.ranges.append(start)
        if start > 0 and status == 200:
            headers = headers | {"Content-Range": f"bytes {start}-{len(body) - 1}/{len(body)}"}
            status, body = 206, body[start:]
        status, headers, body = self.server.tamper(self.command, self.path, status, headers, body)
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            if value is not None:
                self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


class Hub:
    """Small files go through a relative redirect, and large ones through another server."""

    def __init__(self):
        self.refs, self.commits, self.blobs = {}, {}, {}
        self.server = Server(self.answer)
        self.cdn = Server(lambda path: (200, {"ETag": '"opaque"'}, self.blobs[path[1:]]))

    def environment(self, home):
        """The variables that lead to this hub and a cache in `home`, with none of the user's settings."""
        prefixes = ("HF_", "HUGGING", "TRANSFORMERS_")
        own = [name for name in os.environ if name.startswith(prefixes) or name.lower().endswith("_proxy")]
        return dict.fromkeys(own) | {"HF_HOME": home, "HF_ENDPOINT": self.server.url}

    def publish(self, files, commit, revision="main", repo=REPO):
        self.commits[commit] = files
        self.refs.setdefault(repo, {}).update({revision: commit, commit: commit})

    def answer(self, path):
        if path.startswith("/api/resolve-cache/"):
            _, _, _, commit, digest = path.split("/")
            return 200, {"ETag": f'"{digest}"', "X-Repo-Commit": commit}, self.blobs[digest]
        lists = path.startswith("/api/models/")
        repo, _, rest = path[1:].removeprefix("api/models/").partition("/revision/" if lists else "/resolve/")
        revision, _, name = map(unquote, rest.partition("/"))
        if repo not in self.refs:
            return 401, {}, b""
        if revision not in self.refs[repo]:
            return 404, {"X-Error-Code": "RevisionNotFound"}, b""
        commit = self.refs[repo][revision]
        if lists:
            files = [{"rfilename": name} for name in self.commits[commit]]
            return 200, {}, json.dumps({"id": repo, "sha": commit, "siblings": files}).encode()
        if name not in self.commits[commit]:
            return 404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit}, b""
        content = self.commits[commit][name]
        if name.endswith(".json"):
            digest = hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()
            status, headers = 307, {"Location": f"/api/resolve-cache/{commit}/{digest}"}
        else:
            digest = hashlib.sha256(content).hexdigest()
            status, headers = 302, {"Location": f"{self.cdn.url}/{digest}", "X-Linked-Size": len(content)}
        self.blobs[digest] = content
        return status, headers | {"X-Repo-Commit": commit, "X-Linked-ETag": f'"{digest}"'}, b"Redirecting"
