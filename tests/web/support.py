"""Sites on loopback, and a stand-in for DNS and the internet that leads only to them."""

import asyncio
import datetime
import ssl
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from camel_deep import Policy

PUBLIC = "93.184.216.34"
"""Never dialled: `Internet.dial` leads it to a site of the test's own."""


class Seen(NamedTuple):
    method: str
    path: str
    headers: dict
    body: bytes


def answer(body="", status=200, kind="text/html; charset=utf-8", **headers):
    data = body.encode() if isinstance(body, str) else body

    def respond(handler):
        handler.send_response(status)
        for name, value in {"content_type": kind, "content_length": len(data), **headers}.items():
            handler.send_header(name.replace("_", "-"), str(value))
        handler.end_headers()
        handler.wfile.write(data)

    return respond


def redirect(location, status=302):
    return answer(status=status, location=location)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def respond(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.server.seen.append(Seen(self.command, self.path, headers, body))
        route = self.server.routes.get(self.path.partition("?")[0], answer("missing", 404))
        with suppress(OSError):
            (route if callable(route) else answer(route))(self)

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = respond

    def log_message(self, *_):
        pass


class Site(ThreadingHTTPServer):
    def __init__(self, routes=None, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.routes, self.seen, self.connections, self.tls = routes or {}, [], 0, tls
        self.port = self.server_port
        self.url = f"http://127.0.0.1:{self.port}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def finish_request(self, request, address):
        self.connections += 1
        with suppress(OSError), self.tls.wrap_socket(request, server_side=True) if self.tls else request as s:
            super().finish_request(s, address)

    def paths(self):
        return [seen.path for seen in self.seen]


class Internet:
    """Replaces the resolver and the connector. A dial that leads to no site of this test is refused."""

    def __init__(self):
        self.names, self.lookups, self.dialled, self.sites, self._routes = {}, [], [], [], {}

    def site(self, routes=None, name=None, tls=None, address=None):
        """A named site has a public address of its own, and the usual port."""
        site = Site(routes, tls)
        self.sites.append(site)
        self._routes["127.0.0.1", site.port] = site
        if name:
            address = address or self.names.get(name, [f"93.184.216.{len(self.sites)}"])[0]
            self.names[name] = [address]
            self._routes[address, 443 if tls else 80] = site
        return site

    async def resolve(self, host):
        self.lookups.append(host)
        if host not in self.names:
            raise ConnectionError(f"cannot find the host {host}")
        found = self.names[host]
        return found() if callable(found) else found

    async def dial(self, address, port):
        self.dialled.append((address, port))
        if (address, port) not in self._routes:
            raise ConnectionRefusedError
        return await asyncio.open_connection("127.0.0.1", self._routes[address, port].port)

    def close(self):
        for site in self.sites:
            site.shutdown()
            site.server_close()


class Authority:
    """A certificate authority that lives for one test."""

    def __init__(self, folder):
        self._folder = folder
        self.key = ec.generate_private_key(ec.SECP256R1())
        self.file = folder / "authority.pem"
        usage = x509.KeyUsage(True, False, False, False, False, True, True, False, False)
        self.file.write_bytes(self._signed("test authority", x509.BasicConstraints(True, None), usage))

    def server(self, name):
        """Return a context that records each server name that a client asks for, in `.asked`."""
        file = self._folder / f"{name}.pem"
        key = self.key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        file.write_bytes(self._signed(name, x509.SubjectAlternativeName([x509.DNSName(name)])) + key)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(file)
        context.asked = []
        context.sni_callback = lambda _socket, asked, _context: context.asked.append(asked)
        return context

    def _signed(self, subject, *extensions):
        def name(text):
            return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, text)])

        now, day, public = datetime.datetime.now(datetime.UTC), datetime.timedelta(1), self.key.public_key()
        builder = x509.CertificateBuilder(
            name("test authority"), name(subject), public, x509.random_serial_number(), now - day, now + day
        )
        for extension in extensions:
            builder = builder.add_extension(extension, critical=True)
        builder = builder.add_extension(x509.SubjectKeyIdentifier.from_public_key(public), False)
        builder = builder.add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(public), False)
        return builder.sign(self.key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)


def allowing(*hosts, tools='"fetch_url", "http_request"', more=""):
    """`more` goes on in the rule's table, and may start others."""
    return Policy.parse(
        f'version = 1\n[[allow]]\nname = "web"\ntools = [{tools}]\nhosts = {list(hosts)}\n'
        f'trust = "any"\naccepts = ["private"]\n{more}'
    )
