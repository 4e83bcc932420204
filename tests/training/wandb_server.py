"""As much of wandb's server as its real client needs for a run, on loopback."""

import gzip
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "k" * 40


class StandIn(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []  # the path and the authorisation of each
        self.calls = []  # the name and the variables of each GraphQL operation
        self.history = []
        self.summary = {}
        self.uploads = {}
        self.exit_codes = []
        self.runs = set()
        self.gone = False
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def go_away(self):
        self.gone = True
        self.shutdown()
        self.server_close()

    def variables(self, operation):
        return [variables for name, variables in self.calls if name == operation]

    def stream(self, body):
        files = body.get("files", {})
        self.history += [json.loads(line) for line in files.get("wandb-history.jsonl", {}).get("content", [])]
        for line in files.get("wandb-summary.json", {}).get("content", []):
            self.summary = json.loads(line)
        if body.get("complete"):
            self.exit_codes.append(body["exitcode"])
        return {"exitcode": None, "limits": {}}

    def answer(self, name, variables):
        self.calls.append((name, variables))
        project = {"id": "p", "name": "hpfilter-train", "entity": {"id": "e", "name": "team"}}
        match name:
            case "Viewer":
                return {"viewer": {"id": "u", "entity": "team", "username": "user", "teams": {"edges": []}}}
            case "UpsertBucket":
                self.runs.add(variables["name"])
                run = {"id": "r", "name": variables["name"], "displayName": "run", "project": project}
                return {"upsertBucket": {"bucket": run | {"historyLineCount": len(self.history)}, "inserted": True}}
            case "RunResumeStatus":
                return {"model": project | {"bucket": self.stored(variables["name"])}}
            case "CreateRunFiles":
                files = [{"name": file, "uploadUrl": f"{self.url}/files/{file}"} for file in variables["files"]]
                return {"createRunFiles": {"runID": "r", "uploadHeaders": [], "files": files}}
            case "ArtifactType":
                return {"project": None}
            case "CreateArtifact":
                artifact = {"id": "a", "state": "PENDING", "artifactSequence": {"latestArtifact": None}}
                return {"createArtifact": {"artifact": artifact}}
            case "CreateArtifactManifest" | "UpdateArtifactManifest":
                file = {"id": "f", "uploadUrl": f"{self.url}/manifest", "uploadHeaders": []}
                return {name[0].lower() + name[1:]: {"artifactManifest": {"id": "m", "file": file}}}
            case "CreateArtifactFiles":
                urls = [f"{self.url}/artifact/{file['name']}" for file in variables["input"]["artifactFiles"]]
                nodes = [{"uploadUrl": url, "uploadHeaders": [], "artifact": {"id": "a"}} for url in urls]
                return {"createArtifactFiles": {"files": {"edges": [{"node": node} for node in nodes]}}}
            case "CommitArtifact":
                return {"commitArtifact": {"artifact": {"id": "a", "digest": "d"}}}
        return {}

    def stored(self, name):
        if name not in self.runs:
            return None
        return {
            "id": "r",
            "name": name,
            "config": "{}",
            "wandbConfig": '{"t": 1}',
            "summaryMetrics": json.dumps(self.summary),
            "historyLineCount": len(self.history),
            "historyTail": json.dumps([json.dumps(row) for row in self.history[-1:]]),
            "eventsLineCount": 0,
            "eventsTail": "[]",
            "logLineCount": 0,
            "tags": [],
        }


class Handler(BaseHTTPRequestHandler):
    def body(self):
        self.server.requests.append((self.path, self.headers["Authorization"]))
        content = self.rfile.read(int(self.headers["Content-Length"] or 0))
        return gzip.decompress(content) if self.headers["Content-Encoding"] == "gzip" else content

    def reply(self, content, status=200):
        encoded = json.dumps(content).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(encoded)))
        self.end_headers()
        self.wfile.write(encoded)

    def do_POST(self):
        body = json.loads(self.body())
        if self.path.endswith("/file_stream"):
            self.reply(self.server.stream(body))
        else:
            name = re.search(r"(?:query|mutation) (\w+)", body["query"])[1]
            self.reply({"data": self.server.answer(name, body.get("variables") or {})})

    def do_PUT(self):
        self.server.uploads[self.path] = self.body()
        self.reply({})

    def do_CONNECT(self):
        # The tests name this server as their proxy, so a call to any other host ends here.
        self.body()
        self.reply({}, 403)

    def log_message(self, *_):
        pass
