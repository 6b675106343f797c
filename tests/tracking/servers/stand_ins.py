"""Stand-ins on loopback for Databricks and for the open-source Unity Catalog.

They speak the protocols that MLflow's store classes expect, and refuse what those services are
known to refuse. Neither has been checked against the real service.
"""

import json
import re
from posixpath import join
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from tests.tracking.proxy import Relay

_ARTIFACTS = "/WorkspaceInternal/Mlflow/Artifacts"


def _error(status, code):
    return status, json.dumps({"error_code": code, "message": code}).encode()


def _found(**reply):
    return 200, json.dumps(reply).encode()


MISSING, INVALID = _error(404, "RESOURCE_DOES_NOT_EXIST"), _error(400, "INVALID_PARAMETER_VALUE")


class _StandIn(Relay):
    def reply_to(self, body):
        url = urlsplit(self.path)
        fields = dict(parse_qsl(url.query))
        if body.startswith(b"{") and "/fs/" not in url.path:
            fields |= json.loads(body)
        return self.serve(unquote(url.path), fields, body)


class Databricks(_StandIn):
    """Keeps files in `server.state`. A real MLflow server keeps the runs and the versions."""

    def serve(self, path, fields, body):
        if found := re.fullmatch(r"/api/2.0/fs/(files|directories)(/.*)", path):
            return self.file(found[2], body) if found[1] == "files" else self.folder(found[2])
        if "/mlflow/artifacts/" in path:
            return self.run_artifacts(path.rpartition("/")[2], fields)
        if path.endswith(("/list-artifacts", "/get-signed-download-uri")):
            return self.version_artifacts(fields, is_listing=path.endswith("artifacts"))
        if "/mlflow/" not in path:
            return MISSING
        condition = fields.get("filter", "")
        if "source_run_id" in condition or len(str(fields.get("value"))) > 1_000:
            return INVALID
        if path.endswith("model-versions/search") and not re.fullmatch("name = '[^']*'", condition):
            return INVALID
        if "/unity-catalog/" in path:
            return self.catalog(path.replace("/unity-catalog", ""), fields)
        return self.upstream(path, fields)

    def catalog(self, path, fields):
        if "name" in fields and "." not in fields["name"]:  # on a cluster, the client does this
            fields["name"] = f"main.default.{fields['name']}"
        if path.endswith("/finalize"):
            self.command, path = "GET", path.replace("/finalize", "/get")
        status, reply = self.upstream(path, fields)
        return status, re.sub(rb'"aliases": \[\s*"[^]]*\]', b'"aliases": []', reply)

    def upstream(self, path, fields):
        is_query = self.command == "GET"
        self.path = f"{path}?{urlencode(fields)}" if is_query else path
        del self.headers["Content-Length"], self.headers["Accept-Encoding"]
        status, reply = Relay.reply_to(self, b"" if is_query else json.dumps(fields).encode())
        reply = re.sub(rb"(mlflow-artifacts:/\d+)/models/", rb"\1/logged_models/", reply)
        return status, reply.replace(b"mlflow-artifacts:", b"dbfs:/databricks/mlflow-tracking")

    def file(self, path, body):
        if self.command == "PUT":
            self.server.state[path] = body
            return _found()
        if self.command == "DELETE":
            return INVALID
        return (200, self.server.state[path]) if path in self.server.state else MISSING

    def entries(self, folder):
        files = self.server.state
        inside = [
            path.removeprefix(f"{folder}/") for path in files if path.startswith(f"{folder}/")
        ]
        names = {name.partition("/")[0] for name in inside}
        return {name: files.get(f"{folder}/{name}") for name in names}

    def folder(self, path):
        contents = [
            {"path": f"{path}/{name}", "is_directory": file is None, "file_size": len(file or "")}
            for name, file in self.entries(path).items()
        ]
        return _found(contents=contents) if contents else MISSING

    def listing(self, root, path):
        files = [
            {"path": join(path, name), "is_dir": file is None, "file_size": len(file or "")}
            for name, file in self.entries(f"{root}/{path}".rstrip("/")).items()
        ]
        return _found(files=files)

    def version_artifacts(self, fields, *, is_listing):
        """The workspace registry's way to a version's files."""
        address = {name: fields[name] for name in ("name", "version")}
        _, reply = self.upstream("/api/2.0/mlflow/model-versions/get", address)
        model_id = re.search(r"m-\w{32}", reply.decode())[0]
        root = f"{_ARTIFACTS}/{self.server.experiment_id}/LoggedModels/{model_id}/artifacts"
        if is_listing:
            return self.listing(root, fields.get("path", ""))
        return _found(signed_uri=f"{self.server.url}/api/2.0/fs/files{root}/{fields['path']}")

    def run_artifacts(self, call, fields):
        """The older way to a run's files, by signed URLs."""
        run_id, path = fields["run_id"], fields.get("path", "")
        root = f"{_ARTIFACTS}/{self.server.experiment_id}/Runs/{run_id}/artifacts"
        if call == "list":
            return self.listing(root, path)
        url = f"{self.server.url}/api/2.0/fs/files{root}"
        signed = [
            {"signed_uri": f"{url}/{one}", "type": "AWS_PRESIGNED_URL"}
            for one in ([path] if isinstance(path, str) else path)
        ]
        return _found(credential_infos=signed)


class OpenCatalog(_StandIn):
    """Keeps the versions in `server.state`, and their files in the working folder."""

    def serve(self, path, fields, body):
        name, *rest = path.removeprefix("/api/2.1/unity-catalog/models").strip("/").split("/")
        versions = self.server.state
        if not name:
            return _found(**fields)
        if name == "versions":
            number = len(versions) + 1
            location = (self.server.folder / f"version-{number}").as_uri()
            versions[number] = fields | {"version": number, "storage_location": location}
            versions[number] |= {"status": "READY", "created_at": number}
            return _found(**versions[number])
        if not rest:
            return _found(
                **dict(zip(("catalog_name", "schema_name", "name"), name.split("."), strict=True))
            )
        if rest == ["versions"]:
            return _found(model_versions=list(versions.values()))
        return _found(**versions[int(rest[1])]) if int(rest[1]) in versions else MISSING
