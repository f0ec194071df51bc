"""Addresses, against a small S3 server on loopback."""

import os
import re
import traceback
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from urllib.parse import parse_qs, unquote, urlsplit
from xml.sax.saxutils import escape

import polars as pl
import pytest

import plainfeat as pf
from plainfeat.cli import main
from plainfeat.tables.formats.writing import refuse_overwriting, write_atomically, write_in_parts, write_table
from plainfeat.tables.table import Table

FRAME = pl.DataFrame({"code": ["007", 'a "b",\nc'], "x": [1.5, None], "wait": [timedelta(hours=26), None]})
OBJECTS: dict[str, bytes] = {}


class Bucket(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        url = urlsplit(self.path)
        query, key = parse_qs(url.query), unquote(url.path).removeprefix("/shop/")
        if "list-type" in query:
            return self.reply(200, self.listing(query.get("prefix", [""])[0], "delimiter" in query))
        if key not in OBJECTS:
            return self.reply(404)
        content, asked = OBJECTS[key], re.fullmatch(r"bytes=(\d*)-(\d*)", self.headers.get("Range", ""))
        if not asked:
            return self.reply(200, content)
        start = int(asked[1]) if asked[1] else max(len(content) - int(asked[2]), 0)
        part = content[start : int(asked[2]) + 1 if asked[1] and asked[2] else None]
        return self.reply(206, part, f"bytes {start}-{start + len(part) - 1}/{len(content)}")

    do_HEAD = do_GET  # noqa: N815

    def do_PUT(self):
        url, content = urlsplit(self.path), self.rfile.read(int(self.headers["Content-Length"]))
        if not url.path.startswith("/shop/"):
            return self.reply(403)
        if number := parse_qs(url.query).get("partNumber"):
            self.server.parts[int(number[0])] = content
        else:
            OBJECTS[unquote(url.path).removeprefix("/shop/")] = content
        return self.reply(200)

    def do_POST(self):
        url = urlsplit(self.path)
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if not url.path.startswith("/shop/"):
            return self.reply(403)
        if "uploadId" in url.query:
            OBJECTS[unquote(url.path).removeprefix("/shop/")] = b"".join(
                dict(sorted(self.server.parts.items())).values()
            )
        self.server.parts = {}
        return self.reply(200, b"<Result><UploadId>1</UploadId><ETag>1</ETag></Result>")

    def listing(self, prefix, is_shallow):
        keys = sorted(key for key in OBJECTS if key.startswith(prefix))
        entries = (
            f"<Contents><Key>{escape(key)}</Key><Size>{len(OBJECTS[key])}</Size>"
            "<LastModified>2024-01-01T00:00:00Z</LastModified></Contents>"
            for key in keys
            if not (is_shallow and "/" in key[len(prefix) :])
        )
        return f"<ListBucketResult>{''.join(entries)}</ListBucketResult>".encode()

    def reply(self, status, content=b"", span=None):
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.send_header("ETag", f'"{hash(content)}"')
        self.send_header("Last-Modified", "Mon, 01 Jan 2024 00:00:00 GMT")
        if span:
            self.send_header("Content-Range", span)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module", autouse=True)
def _server(tmp_path_factory):
    """Endpoint, region and credentials are all given, so that no library goes looking for them."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Bucket) as server, pytest.MonkeyPatch.context() as patch:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        here, nowhere = f"http://127.0.0.1:{server.server_port}", str(tmp_path_factory.mktemp("aws") / "none")
        settings = {
            **dict.fromkeys(("AWS_ENDPOINT_URL", "AWS_ENDPOINT", "AWS_ENDPOINT_URL_S3", "AWS_METADATA_ENDPOINT"), here),
            **dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"), "dummy"),
            **dict.fromkeys(("AWS_REGION", "AWS_DEFAULT_REGION"), "us-east-1"),
            **dict.fromkeys(("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"), nowhere),
            **dict.fromkeys(("AWS_ALLOW_HTTP", "AWS_EC2_METADATA_DISABLED"), "true"),
            # A request for any other host would end here too.
            **dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"), here),
            **dict.fromkeys(("NO_PROXY", "no_proxy"), "127.0.0.1"),
        }
        for name, value in settings.items():
            patch.setenv(name, value)
        patch.chdir(tmp_path_factory.mktemp("cwd"))
        yield
        server.shutdown()
        assert not list(Path.cwd().iterdir())


def typed(source):
    table = Table.open(source, "rows")
    return pl.DataFrame({name: table.column(name) for name in table.names})


@pytest.mark.parametrize("name", ["t.parquet", "t.csv", "t.tsv.gz"])
@pytest.mark.parametrize("wrap", [str, Path])
def test_a_table_written_to_an_address_reads_back_the_same(name, wrap):
    key = f"{wrap.__name__}/{name}"
    write_table(FRAME, wrap(f"s3://shop/{key}"))
    assert key in OBJECTS
    assert typed(wrap(f"s3://shop/{key}")).equals(FRAME)


def test_features_go_from_an_address_to_an_address():
    write_table(FRAME, "s3://shop/in.parquet")
    features = pf.FeatureSet({"twice": pf.col("x") * 2})
    features.compute("s3://shop/in.parquet", output="s3://shop/out.parquet")
    assert pl.read_parquet(OBJECTS["out.parquet"])["twice"].to_list() == [3.0, None]
    with pytest.raises(pf.PlainfeatError, match="also an input"):
        refuse_overwriting("s3://shop/log/part.parquet", ["s3://shop/log"])


def test_a_folder_at_an_address_is_read_as_a_local_one_is():
    for key in ("store=007/a.parquet", "store=7/b.parquet", "_temporary/0/c.parquet"):
        write_table(pl.DataFrame({"n": [1]}), f"s3://shop/sales/{key}")
    OBJECTS["sales/_SUCCESS"] = b""
    for source in ("s3://shop/sales", "s3://shop/sales/", "s3://shop/sales/**/*.parquet"):
        assert typed(source).rows() == [(1, "007"), (1, "7")]


def test_a_delta_table_at_an_address_is_read_as_it_stands(tmp_path):
    for value in (1, 2):
        pl.DataFrame({"n": [value]}).write_delta(tmp_path, mode="overwrite")
    for file in filter(Path.is_file, tmp_path.rglob("*")):
        OBJECTS[f"delta/{file.relative_to(tmp_path).as_posix()}"] = file.read_bytes()
    assert typed("s3://shop/delta").rows() == [(2,)]


def test_a_failure_on_the_way_leaves_nothing_at_the_address():
    def frames():
        yield from (FRAME, FRAME)
        raise pf.PlainfeatError("bad cell")

    with pytest.raises(pf.PlainfeatError, match="bad cell"):
        write_in_parts(frames(), "s3://shop/half.parquet")
    assert "half.parquet" not in OBJECTS


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda: typed("s3://shop/none.parquet"), "Check the address"),
        (lambda: typed("s3://shop/none.csv"), "Check the address"),
        (lambda: typed("s3://shop/none"), "Check the address"),
        (lambda: write_table(FRAME, "s3://closed/t.parquet"), "credentials"),
        (lambda: typed("gopher://shop/t.csv"), "gopher:// is not"),
        (lambda: write_table(FRAME, Path("gopher://shop/t.csv")), "gopher:// is not"),
        (lambda: write_atomically("s3://shop/model.json", Path.touch), "only tables"),
    ],
)
def test_what_cannot_be_done_at_an_address_is_refused(act, message):
    with pytest.raises(pf.PlainfeatError, match=message):
        act()


SIGNED = [
    "http://ana:hunter2@{host}/shop/{name}",
    "http://ana:a@hunter2@{host}/shop/{name}",
    "http://hunter2@{host}/shop/{name}",
    "http://{host}/shop/{name}?sv=1&by=a@b&sig=x/hunter2.y%3D",
    "s3://ana:hunter2@shop/{name}",
    "s3://ana:a/hunter2@shop/{name}",
    "s3://shop/{name}?X-Amz-Signature=hunter2",
]


def signed(form, name):
    return form.format(host=os.environ["AWS_ENDPOINT"].removeprefix("http://"), name=name)


@pytest.mark.parametrize("form", SIGNED)
@pytest.mark.parametrize("name", ["none.csv", "none.parquet", "none.arrow", "none", "bad.parquet", "a.xlsx", "a.dta"])
def test_no_error_shows_the_secret_of_an_address(form, name, capfd):
    OBJECTS["bad.parquet"] = b"not Parquet at all"
    address = signed(form, name)
    acts = [typed, pf.load, pf.load_project, lambda path: refuse_overwriting(path, [path])]
    for act in [*acts, lambda path: write_table(FRAME, str(path).replace("shop", "closed"))]:
        for given in (address, Path(address)):
            with pytest.raises(pf.PlainfeatError) as raised:
                act(given)
            assert "hunter2" not in "".join(traceback.format_exception(raised.value))
    assert "hunter2" not in str(capfd.readouterr())


@pytest.mark.parametrize("form", [SIGNED[0], SIGNED[3]])
def test_no_file_keeps_the_secret_of_an_address(form, tmp_path, capfd):
    OBJECTS["homes.csv"] = b"area,rent\n" + b"".join(b"%d,%d\n" % (n % 47, n % 47 * 9 + n % 5) for n in range(200))
    for command, output in {"init": "plainfeat.toml", "discover": "out"}.items():
        with pytest.raises(SystemExit, match="0"):
            main([command, signed(form, "homes.csv"), "--target", "rent", "-o", str(tmp_path / output)])
    written = [file.read_text(encoding="utf-8") for file in tmp_path.rglob("*.*")]
    assert not any("hunter2" in text for text in [*written, *capfd.readouterr()])
    assert pf.load_project(tmp_path / "plainfeat.toml").rows == Path(signed("http://{host}/shop/{name}", "homes.csv"))
