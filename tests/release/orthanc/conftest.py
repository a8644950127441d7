"""A real Orthanc, which takes its studies by C-STORE, and a gateway that can fail before it."""

import json
import os
import re
import shutil
import socket
import subprocess
import threading
import time
from contextlib import ExitStack, closing, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pandas as pd
import pydicom
import pytest

from shared_ops.phantoms import write_phantoms
from shared_ops.release.deploy.models import load_models
from shared_ops.release.orthanc.server import Orthanc, ServerFault

ORTHANC = shutil.which("Orthanc", path=f"{os.environ['PATH']}:/usr/sbin")


def wait_until(condition):
    for _ in range(1200):
        with suppress(ServerFault):
            if condition():
                return
        time.sleep(0.05)
    pytest.fail("Orthanc never got there")


class Server:
    def __init__(self, folder):
        with ExitStack() as stack:
            free = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(2)]
            http, self.dicom = (one.getsockname()[1] for one in free)
        self.folder, self.url = folder, f"http://127.0.0.1:{http}"
        self.api, self.held = Orthanc(self.url), None
        self.config = {
            "StorageDirectory": str(folder / "storage"),
            "IndexDirectory": str(folder / "storage"),
            "SyncStorageArea": False,
            "HttpPort": http,
            "RemoteAccessAllowed": False,
            "AuthenticationEnabled": True,
            "RegisteredUsers": {"pilot": "pass:word"},
            "DicomPort": self.dicom,
            "DicomAlwaysAllowStore": False,
            "DicomAlwaysAllowEcho": False,
            "DicomCheckModalityHost": True,
            "DicomModalities": {"test": ["STORESCU", "127.0.0.1", self.dicom]},
            "OverwriteInstances": True,  # so that a needless second upload would show
            "MaximumPatientCount": 2,  # a third woman makes it recycle the oldest
        }

    def start(self, stable_age=1):
        config = self.folder / "orthanc.json"
        config.write_text(json.dumps(self.config | {"StableAge": stable_age}))
        log = f"--logfile={self.folder / 'orthanc.log'}"
        self.process = subprocess.Popen([ORTHANC, log, config])
        wait_until(lambda: self.api.json("/system"))

    def stop(self):
        self.process.kill()  # it takes three seconds to stop by itself
        self.process.wait()

    def send(self, files, settle=True):
        subprocess.run(["storescu", "-R", "127.0.0.1", str(self.dicom), *files], check=True)
        if settle:
            self.settle()

    def holding(self, files):
        """Have just these files, settled. A test that only read them leaves them to the next."""
        if self.held != (files, self.api.last_change(), len(self.api.json("/instances"))):
            self.empty()
            self.send(files)
            self.held = files, self.api.last_change(), len(files)

    def empty(self):
        for patient in self.api.json("/patients"):
            self.delete(f"/patients/{patient}")

    def settle(self):
        wait_until(lambda: all(one["IsStable"] for one in self.api.json("/studies?expand")))

    def delete(self, path):
        with closing(HTTPConnection(self.api.parts.netloc)) as connection:
            connection.request("DELETE", path, headers=self.api.headers)
            assert connection.getresponse().status == 200

    def id_of(self, path, level="Study"):
        """Orthanc's id for the study or instance of this file."""
        image = pydicom.dcmread(path)
        uid = image.StudyInstanceUID if level == "Study" else image.SOPInstanceUID
        return self.api.json("/tools/lookup", uid.encode())[0]["ID"]

    def modalities(self):
        """Of the instances of the only study."""
        (study,) = self.api.json("/studies")
        series = self.api.json(f"/studies/{study}/series")
        return sorted(one["MainDicomTags"]["Modality"] for one in series for _ in one["Instances"])


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    if not ORTHANC or not shutil.which("storescu"):
        pytest.skip("needs Orthanc and storescu, from Debian's orthanc and dcmtk")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ORTHANC_USERNAME", "pilot")
        patch.setenv("ORTHANC_PASSWORD", "pass:word")
        patch.setattr("shared_ops.release.orthanc.server.RETRY_SECONDS", (0, 0))
        server = Server(tmp_path_factory.mktemp("orthanc"))
        try:
            server.start()
            yield server
        finally:
            server.stop()


@pytest.fixture
def server(running):
    running.empty()
    return running


@pytest.fixture(scope="session")
def models(detector_run, classifier_run):
    return load_models(Path(f"{classifier_run},{detector_run}"))


@pytest.fixture(scope="session")
def studies(tmp_path_factory):
    folder = tmp_path_factory.mktemp("studies")
    write_phantoms(folder, patients=4, seed=21, lesion_rate=1)
    return [sorted(patient.iterdir()) for patient in sorted(folder.glob("P*"))]


@pytest.fixture(scope="session")
def classifier(classifier_run):
    return load_models(classifier_run)


@pytest.fixture(scope="session")
def logged():
    def read(folder):
        days = [
            pd.read_csv(day, dtype={"patient_id": object})
            for day in sorted(folder.glob("log/*.csv"))
        ]
        return pd.concat(days, ignore_index=True).fillna({"patient_id": ""})

    return read


@pytest.fixture(scope="session")
def runs(logged):
    """The patient and outcome of each run in a folder's log."""

    def read(folder):
        if not (folder / "log").exists():
            return []
        once_each = logged(folder).drop_duplicates(["time", "study_id"])
        return list(zip(once_each["patient_id"], once_each["outcome"], strict=True))

    return read


class Relay(BaseHTTPRequestHandler):
    def do_GET(self):
        gateway, asked = self.server, f"{self.command} {self.path}"
        gateway.asked.append(asked)
        left = next((one for key, one in gateway.faults.items() if re.search(key, asked)), None)
        fault = left.pop(0) if left else None
        if callable(fault):
            fault = fault()
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if isinstance(fault, int):
            self.send_error(fault)
            return
        with closing(HTTPConnection(gateway.behind)) as connection:
            connection.request(self.command, self.path, body or None, dict(self.headers))
            response = connection.getresponse()
            status, content = response.status, response.read()
        if fault == "hang up":
            return
        if fault == "web page":
            content = b"<html>Maintenance \xa9</html>"
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content[: len(content) // 2] if fault == "cut short" else content)

    do_POST = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def gateway(running):
    """`faults` maps a pattern to what the next such requests meet: a status, a name or a call."""
    with HTTPServer(("127.0.0.1", 0), Relay) as gateway:
        gateway.behind, gateway.asked, gateway.faults = running.api.parts.netloc, [], {}
        gateway.url = f"http://127.0.0.1:{gateway.server_port}"
        gateway.api = Orthanc(gateway.url)
        threading.Thread(target=gateway.serve_forever, args=[0.01], daemon=True).start()
        yield gateway
        gateway.shutdown()
