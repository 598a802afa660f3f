"""A web server on loopback that misbehaves to order, and helpers to look at what was catalogued."""

import csv
import io
import json
import threading
import time
import zlib
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

import numpy as np
import pytest
import rasterio
from affine import Affine
from PIL import Image
from pyproj import Transformer
from rasterio.io import MemoryFile


class Server(ThreadingHTTPServer):
    """`files` maps paths to content, and `answer(path, query)` serves the rest. `faults` are used up first."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files, self.faults, self.log = {}, defaultdict(list), []
        self.answer = lambda path, query: None
        self.honours_range = True

    def handle_error(self, request, client_address):
        pass  # A client that has given up.

    def asked(self, part=""):
        return [request for request in self.log if part in request["path"]]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, url = self.server, urlsplit(self.path)
        path, query = unquote(url.path), dict(parse_qsl(url.query))
        server.log.append({"path": path, "query": query, "range": self.headers["Range"], "at": time.monotonic()})
        fault = server.faults[path].pop(0) if server.faults[path] else None
        if fault in ("drop", "hang"):
            return time.sleep(0.5 * (fault == "hang"))
        if isinstance(fault, tuple):
            return self.send(fault[0], {"Retry-After": fault[1]})
        body = fault if isinstance(fault, int | bytes) else server.files.get(path) or server.answer(path, query) or 404
        if isinstance(body, int):
            return self.send(body, {})
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        status, headers = 200, {"ETag": f'"{zlib.crc32(body)}"'}
        if server.honours_range and self.headers["Range"] and self.headers["If-Range"] == headers["ETag"]:
            start = int(self.headers["Range"][6:-1])
            headers["Content-Range"] = f"bytes {start}-{len(body) - 1}/{len(body)}"
            status, body = 206, body[start:]
        if fault != "cut unannounced":
            headers["Content-Length"] = len(body)
        return self.send(status, headers, body[: len(body) // 2] if str(fault).startswith("cut") else body)

    def send(self, status, headers, body=b""):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("pipeline.sources.downloads.FIRST_PAUSE_S", 0.001)
    with Server() as running:
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield running
        running.shutdown()


def noise(seed, size=64):
    return np.random.default_rng(seed).integers(0, 256, (size, size, 3), np.uint8)


def png(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def geotiff(bounds, crs, seed=0, size=64):
    west, south, east, north = bounds
    transform = Affine((east - west) / size, 0, west, 0, (south - north) / size, north)
    with MemoryFile() as file:
        with file.open("GTiff", size, size, 3, crs, transform, "uint8") as scan:
            scan.write(noise(seed, size).transpose(2, 0, 1))
        return file.read()


def listed(catalogue="catalogue.csv"):
    with open(catalogue, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def colour_at(rows, x, y, crs="EPSG:4326"):
    """The RGB that these rows' scans show at a place, or None where none covers it."""
    for row in rows:
        with rasterio.open(row["path"]) as scan:
            place = Transformer.from_crs(crs, scan.crs, always_xy=True).transform(x, y)
            *rgb, alpha = next(scan.sample([place])).tolist()
        if alpha:
            return rgb
    return None


def capabilities(
    url,
    layers,
    *,
    rest,
    level="grid:07",
    crs="urn:ogc:def:crs:EPSG::2056",
    corner="2420000 1350000",
    scale=10 / 0.00028,
):
    def layer(name, times):
        values = "".join(f"<Value>{time}</Value>" for time in times)
        dimension = f"<Dimension><ows:Identifier>Time</ows:Identifier><Default>{times[0]}</Default>{values}</Dimension>"
        template = f"{url}/{name}/{{Time}}/{{TileMatrix}}/{{TileCol}}/{{TileRow}}.png"
        resource = f'<ResourceURL format="image/png" resourceType="tile" template="{template}"/>'
        return f"""<Layer><ows:Identifier>{name}</ows:Identifier><Format>image/png</Format>{dimension}
            <Style isDefault="true"><ows:Identifier>plain</ows:Identifier></Style>
            <TileMatrixSetLink><TileMatrixSet>grid</TileMatrixSet></TileMatrixSetLink>{resource * rest}</Layer>"""

    return f"""<Capabilities xmlns="http://www.opengis.net/wmts/1.0" xmlns:ows="http://www.opengis.net/ows/1.1">
        <Contents>{"".join(layer(*named) for named in layers.items())}
        <TileMatrixSet><ows:Identifier>grid</ows:Identifier><ows:SupportedCRS>{crs}</ows:SupportedCRS>
        <TileMatrix><ows:Identifier>{level}</ows:Identifier><ScaleDenominator>{scale}</ScaleDenominator>
        <TopLeftCorner>{corner}</TopLeftCorner><TileWidth>64</TileWidth><TileHeight>64</TileHeight>
        <MatrixWidth>99999</MatrixWidth><MatrixHeight>99999</MatrixHeight></TileMatrix></TileMatrixSet>
        </Contents></Capabilities>""".encode()
