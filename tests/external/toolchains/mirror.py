"""A mirror for npm, Cargo, Go and pip on a loopback port. Each has a package `rates`, whose rate is 20.

npm, Cargo and pip must log in. Go sends no login without TLS.
"""

import base64
import hashlib
import io
import json
import sys
import tarfile
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

port, password = sys.argv[1:]
URL = f"http://127.0.0.1:{port}"
LOGINS = [
    password,
    f"Bearer {password}",
    "Basic " + base64.b64encode(f"ada:{password}".encode()).decode(),
]


def tar(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return packed.getvalue()


def zipped(files):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return packed.getvalue()


NPM = {"name": "rates", "version": "1.0.0"}
CRATE = tar(
    {
        "rates-1.0.0/Cargo.toml": "[package]\nname = 'rates'\nversion = '1.0.0'\n",
        "rates-1.0.0/src/lib.rs": "pub const RATE: u8 = 20;\n",
    }
)
GO_MODULE = "module example.test/rates\n"
WHEEL = "rates-1.0.0-py3-none-any.whl"
FILES = {
    "/npm/rates": json.dumps(
        {
            "name": "rates",
            "dist-tags": {"latest": "1.0.0"},
            "versions": {"1.0.0": NPM | {"dist": {"tarball": f"{URL}/npm/rates.tgz"}}},
        }
    ),
    "/npm/rates.tgz": tar(
        {"package/package.json": json.dumps(NPM), "package/index.js": "exports.rate = 20"}
    ),
    "/cargo/config.json": json.dumps({"dl": f"{URL}/cargo", "auth-required": True}),
    "/cargo/ra/te/rates": json.dumps(
        {
            "name": "rates",
            "vers": "1.0.0",
            "deps": [],
            "features": {},
            "cksum": hashlib.sha256(CRATE).hexdigest(),
        }
    ),
    "/cargo/rates/1.0.0/download": CRATE,
    "/go/example.test/rates/@v/v1.0.0.info": '{"Version": "v1.0.0"}',
    "/go/example.test/rates/@v/v1.0.0.mod": GO_MODULE,
    "/go/example.test/rates/@v/v1.0.0.zip": zipped(
        {
            "example.test/rates@v1.0.0/go.mod": GO_MODULE,
            "example.test/rates@v1.0.0/rates.go": "package rates\nconst Rate = 20\n",
        }
    ),
    "/pip/rates/": f'<a href="/pip/{WHEEL}">{WHEEL}</a>',
    f"/pip/{WHEEL}": zipped(
        {
            "rates.py": "RATE = 20\ndef main(): print(RATE)\n",
            "rates-1.0.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: rates\nVersion: 1.0.0\n",
            "rates-1.0.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "rates-1.0.0.dist-info/entry_points.txt": "[console_scripts]\nshow-rate = rates:main\n",
            "rates-1.0.0.dist-info/RECORD": "",
        }
    ),
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = FILES.get(self.path, "")
        body = body.encode() if isinstance(body, str) else body
        is_known = self.path.startswith("/go/") or self.headers["Authorization"] in LOGINS
        self.send_response(401 if not is_known else 200 if body else 404)
        self.send_header("Content-Type", "text/html")
        self.send_header("Content-Length", str(len(body) * is_known))
        self.end_headers()
        self.wfile.write(body * (is_known and self.command == "GET"))

    do_HEAD = do_GET


ThreadingHTTPServer(("127.0.0.1", int(port)), Handler).serve_forever()
