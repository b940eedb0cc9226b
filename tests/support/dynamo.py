"""Exports as DynamoDB writes them, and boto3 aimed at nothing but a door."""

import base64
import datetime
import functools
import gzip
import hashlib
import json
import os
from pathlib import Path

import programs
from programs import PATIENCE, cobble

os.environ |= {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": "/dev/null",
    "AWS_SHARED_CREDENTIALS_FILE": "/dev/null",
}

EPOCH = 1_700_000_000  # The tests' times are seconds after this.
SCHEMA_KEYS = b"\xffkey-schema", b"\xffkey-schema-3413388"


def export_lines(rows):
    """With no spaces, as in an export."""
    return "".join(json.dumps(row, separators=(",", ":")) + "\n" for row in rows).encode()


def change(time, keys, item=None):
    stamp = {"WriteTimestampMicros": {"N": str(round((EPOCH + time) * 1e6))}}
    return {"Metadata": stamp, "Keys": keys} | ({"NewImage": item} if item else {})


def iso(time):
    moment = datetime.datetime.fromtimestamp(EPOCH + time, datetime.UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def write_export(name, lines, until=0, since=None, files=3, **more):
    """An incremental export has a `since`. Returns the folder and the data files."""
    folder = Path("bucket/AWSDynamoDB", name)
    data = (folder if since is None else folder.parent) / "data"
    for directory in folder, data:
        directory.mkdir(parents=True, exist_ok=True)
    paths, listed = [data / f"{name}-{number}.json.gz" for number in range(files)], []
    for number, path in enumerate(paths):
        path.write_bytes(gzip.compress(export_lines(part := lines[number::files]), 1))
        md5 = base64.b64encode(hashlib.md5(path.read_bytes()).digest()).decode()
        listed.append({"itemCount": len(part), "md5Checksum": md5, "dataFileS3Key": str(path)})
    (folder / "manifest-files.json").write_bytes(export_lines(listed))

    summary = {"tableId": "one", "itemCount": len(lines), "outputFormat": "DYNAMODB_JSON"}
    if since is None:
        summary["exportTime"] = iso(until)
    else:
        summary |= {"exportFromTime": iso(since), "exportToTime": iso(until)}
    (folder / "manifest-summary.json").write_text(json.dumps(summary | more, indent=1))
    return folder, paths


def load_export(*arguments, table="items", **options):
    store = programs.default_store
    return cobble("load", store, table, "--format", "dynamodb", *arguments, **options)


def load_items(items, keys, *arguments, table="items"):
    """`keys` is their names, with spaces between."""
    lines = export_lines({"Item": item} for item in items)
    return load_export(
        "-", *(f"--key={k}" for k in keys.split()), *arguments, table=table, send=lines
    )


@functools.cache
def session():
    import boto3  # Slow, and most tests have no use for it.

    return boto3.Session("made-up", "made-up", region_name="here")


def connect(front, token=None, secret=None, kind="client"):
    """It makes one attempt, and leaves the checking of requests to the server."""
    from botocore.config import Config

    return getattr(session(), kind)(
        "dynamodb",
        endpoint_url=front.url,
        aws_access_key_id=token or "made-up",
        aws_secret_access_key=secret or (front.tokens[token] if token else "made-up"),
        verify=front.authority.file if front.authority else None,
        config=Config(
            retries={"max_attempts": 0}, parameter_validation=False, read_timeout=PATIENCE
        ),
    )
