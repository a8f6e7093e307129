"""The flags that name a user's own Dask cluster."""

import argparse
from pathlib import Path
from typing import Any

_CREDENTIALS = {
    "tls_ca_file": "the certificate of the cluster's authority",
    "tls_cert": "your certificate",
    "tls_key": "its key, unless that is in the same file",
}


def add_cluster(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("your own Dask cluster", "Credentials are PEM files; by default, Dask's own.")
    group.add_argument("--scheduler", metavar="ADDRESS", help="like tls://HOST:8786; its workers must reach the paths")
    for name, text in _CREDENTIALS.items():
        group.add_argument("--" + name.replace("_", "-"), type=Path, metavar="FILE", help=text)


def given_cluster(options: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(options, name) for name in ("scheduler", *_CREDENTIALS)}
