"""A small S3 server with TLS, run as a program, since GDAL can hold the interpreter's lock while it waits for one.

Its working folder holds the objects under `maps/`, a log of `signatures`, and in `matches` its way with If-Match.
"""

import hashlib
import ipaddress
import ssl
import sys
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

MATCHES = {
    "unquoted": lambda given, tag: given == tag.strip('"'),
    "never": lambda given, tag: False,
    "always": lambda given, tag: True,
}


class Objects(BaseHTTPRequestHandler):
    @property
    def file(self):
        return Path("maps", self.path.rpartition("/")[2].partition("?")[0] or "none")

    def do_GET(self):
        with open("signatures", "a") as log:
            print(self.headers["Authorization"], self.headers["X-Amz-Security-Token"], file=log)
        if not self.file.is_file():
            return self.send(404)
        body = self.file.read_bytes()
        if not (span := self.headers["Range"]):
            return self.send(200, body)
        start, end = map(int, span.removeprefix("bytes=").split("-"))
        part = body[start : end + 1]
        return self.send(206, part, {"Content-Range": f"bytes {start}-{start + len(part) - 1}/{len(body)}"})

    do_HEAD = do_GET

    def do_PUT(self):
        body, matches = self.rfile.read(int(self.headers["Content-Length"])), MATCHES[Path("matches").read_text()]
        if self.headers["If-None-Match"] and self.file.exists():
            return self.send(412)
        if self.headers["If-Match"] and not matches(self.headers["If-Match"], self.tag()):
            return self.send(412)
        self.file.write_bytes(body)
        return self.send(200)

    def do_POST(self):
        """The request that deletes objects. Here it is only ever the lock."""
        self.rfile.read(int(self.headers["Content-Length"]))
        Path("maps/lock").unlink()
        self.send(200, b"<DeleteResult><Deleted><Key>lock</Key></Deleted></DeleteResult>")

    def tag(self):
        return f'"{hashlib.md5(self.file.read_bytes()).hexdigest()}"' if self.file.is_file() else ""

    def send(self, status, body=b"", headers=None):
        self.send_response(status)
        usual = {"ETag": self.tag(), "Content-Length": len(body), "Last-Modified": self.date_time_string()}
        for name, value in (usual | (headers or {})).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def log_message(self, *arguments):
        pass


def write_certificates(folder):
    """`ca.pem`, and `server.pem` with a key and a certificate for 127.0.0.1 that it signed."""
    now, pem = datetime.now(UTC), serialization.Encoding.PEM
    keys = {name: ec.generate_private_key(ec.SECP256R1()) for name in ("ca", "server")}
    names = {name: x509.Name.from_rfc4514_string(f"CN={name}") for name in keys}
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    for name, extension in (("ca", x509.BasicConstraints(True, None)), ("server", address)):
        valid = now - timedelta(days=1), now + timedelta(days=1)
        draft = x509.CertificateBuilder(names["ca"], names[name], keys[name].public_key(), len(name), *valid)
        signed = draft.add_extension(extension, False).sign(keys["ca"], hashes.SHA256()).public_bytes(pem)
        secret = keys[name].private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        (folder / f"{name}.pem").write_bytes(signed + secret * (name == "server"))


if __name__ == "__main__":
    write_certificates(Path())
    (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain("server.pem")
    server = HTTPServer(("127.0.0.1", 0), Objects)
    server.socket = tls.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(server.server_port, flush=True)
    sys.stdin.read()  # Until whoever started it has gone.
