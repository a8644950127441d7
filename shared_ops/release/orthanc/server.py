"""Orthanc's REST API, and what it says of a study."""

import hashlib
import http.client
import json
import os
import time
from base64 import b64encode
from contextlib import closing
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from shared_ops.errors import UserError

NOT_IMAGES = ("SR", "PR", "KO", "DOC")  # our results, and readers' notes: neither starts a run
RETRY_SECONDS = (0.2, 1.0)  # the pauses before a request is repeated
TIMEOUT_SECONDS = 120


class ServerFault(UserError):
    """Orthanc is away, refuses the login or answers wrongly. A later request may succeed."""


class NotFound(ServerFault):
    """Orthanc no longer has what was asked for, or something else answers in its place."""


@dataclass(frozen=True)
class StoredImage:
    id: str  # Orthanc's
    uid: str  # the SOP Instance UID
    size: int  # of the file, in bytes


@dataclass(frozen=True)
class StoredStudy:
    id: str  # Orthanc's
    identity: dict[str, str]  # patient_id, accession and study_id, as the log gives them
    modalities: frozenset[str]
    images: tuple[StoredImage, ...]
    revision: str  # changes when an image is added, replaced or deleted
    stable: bool


class Orthanc:
    """Neither proxies nor redirects take images or passwords elsewhere."""

    def __init__(self, url: str) -> None:
        self.url, self.parts = url, urlsplit(url)
        if self.parts.scheme not in ("http", "https") or not self.parts.hostname or "@" in url:
            raise UserError(
                "Give Orthanc's address as http://HOST:PORT or https://HOST:PORT, and its "
                "credentials in ORTHANC_USERNAME and ORTHANC_PASSWORD."
            )
        self.headers = {}
        if user := os.environ.get("ORTHANC_USERNAME"):
            login = f"{user}:{os.environ.get('ORTHANC_PASSWORD', '')}"
            self.headers["Authorization"] = f"Basic {b64encode(login.encode()).decode()}"

    def changes(self, since: int, limit: int = 200) -> dict[str, Any]:
        """A page of changes. If it is empty, `Last` counts the deleted changes too."""
        return self.json(f"/changes?since={since}&limit={limit}")

    def last_change(self) -> int:
        return self.changes(self.json("/changes?last")["Last"])["Last"]

    def study(self, study: str) -> StoredStudy:
        # Listed first, so that no image can slip in between the check for stability and the list.
        instances = self.json(f"/studies/{study}/instances")
        series = self.json(f"/studies/{study}/series")
        about = self.json(f"/studies/{study}")
        modality = {one["ID"]: one["MainDicomTags"].get("Modality", "") for one in series}
        images = [one for one in instances if modality.get(one["ParentSeries"]) not in NOT_IMAGES]
        files = repr(sorted(one["FileUuid"] for one in images))
        return StoredStudy(
            id=study,
            identity={
                "patient_id": about["PatientMainDicomTags"].get("PatientID", ""),
                "accession": about["MainDicomTags"].get("AccessionNumber", ""),
                "study_id": about["MainDicomTags"]["StudyInstanceUID"],
            },
            modalities=frozenset(modality.values()),
            images=tuple(
                StoredImage(one["ID"], one["MainDicomTags"]["SOPInstanceUID"], one["FileSize"])
                for one in images
            ),
            revision=hashlib.sha256(files.encode()).hexdigest()[:16],
            stable=about["IsStable"],
        )

    def has_deleted(self, path: str) -> bool:
        """Asked after a fault with `path`. Raises if the fault is the whole server's."""
        self.json("/changes?last")
        try:
            self.json(path)
        except ServerFault as fault:
            if isinstance(fault, NotFound):
                self.json("/changes?last")  # a gateway says 404 to everything while it restarts
                return True
        return False

    def file(self, image: StoredImage) -> bytes:
        return self._ask(f"/instances/{image.id}/file", size=image.size)

    def json(self, path: str, body: bytes | None = None) -> Any:
        """POSTs the `body`, if any. Orthanc files an object once, however often it is sent."""
        return self._ask(path, body)

    def _ask(self, path: str, body: bytes | None = None, size: int | None = None) -> Any:
        for pause in RETRY_SECONDS:
            try:
                return self._ask_once(path, body, size)
            except ServerFault as fault:
                if isinstance(fault, NotFound) or isinstance(fault.__cause__, TimeoutError):
                    raise
            time.sleep(pause)
        return self._ask_once(path, body, size)

    def _ask_once(self, path: str, body: bytes | None, size: int | None) -> Any:
        """`size` bytes, or else JSON."""
        secure = self.parts.scheme == "https"
        connect = http.client.HTTPSConnection if secure else http.client.HTTPConnection
        method, target = "POST" if body else "GET", self.parts.path.rstrip("/") + path
        try:
            with closing(connect(self.parts.netloc, timeout=TIMEOUT_SECONDS)) as connection:
                connection.request(method, target, body, self.headers)
                response = connection.getresponse()
                content = response.read()
        except (OSError, http.client.HTTPException) as error:
            said = f"{self.url} does not answer {method} {path}: {error}."
            raise ServerFault(f"{said} Is Orthanc running?") from error
        said = f"{self.url} answers {method} {path} with"
        if response.status != 200:
            raise _error(response.status, method, f"{said} {response.status} {response.reason}.")
        if size is None:
            try:
                return json.loads(content)
            except ValueError as error:
                raise ServerFault(f"{said} no JSON. Give the root of Orthanc's API.") from error
        if len(content) != size:
            raise ServerFault(f"{said} {len(content):,} bytes, not {size:,}. Check its storage.")
        return content


def _error(status: int, method: str, said: str) -> UserError:
    if status == 401:
        return ServerFault(f"{said} Check ORTHANC_USERNAME and ORTHANC_PASSWORD.")
    if method == "POST" and status in (400, 403, 405, 413, 415):
        return UserError(f"{said} Let the pilot's login upload, and see Orthanc's log.")
    kind = NotFound if status == 404 else ServerFault
    return kind(f"{said} Check the address, and Orthanc's log.")
