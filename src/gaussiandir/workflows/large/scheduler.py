"""A user's own Dask scheduler: its address, and the TLS credentials that it asks for."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn
from urllib.parse import urlsplit

from gaussiandir.errors import InputError

if TYPE_CHECKING:
    from distributed import Security

CredentialFile = str | os.PathLike[str] | None
FLAGS = "--tls-ca-file, --tls-cert and --tls-key"


@dataclass(frozen=True)
class Scheduler:
    """A credential that is not given comes from Dask's configuration. The key may be in the certificate's file."""

    address: str
    ca_file: CredentialFile = None
    cert: CredentialFile = None
    key: CredentialFile = None

    def resolved(self) -> tuple[str, "Security"]:
        """The whole address, and credentials that are known to load."""
        from distributed import Security

        files = {"tls_ca_file": self.ca_file, "tls_client_cert": self.cert, "tls_client_key": self.key}
        given = {name: str(Path(file).absolute()) for name, file in files.items() if file}
        try:
            # A configured key is the configured certificate's.
            security = Security(**({"tls_client_key": None} if self.cert else {}) | given)
        except ValueError as error:
            raise InputError(f"Dask's TLS configuration cannot be used: {error}. Correct it.") from error
        wants_tls = bool(given or security.require_encryption)
        address = _full_address(self.address, "tls" if wants_tls else "tcp")
        if address.startswith("tls://"):
            _check_credentials(security)
        elif wants_tls:
            why = "TLS credentials were given" if given else "Dask's configuration requires encryption"
            raise InputError(f"{why}, but {address} is not encrypted. Write the scheduler's address with tls://.")
        return address, security


def chosen_scheduler(
    address: str | None, ca_file: CredentialFile, cert: CredentialFile, key: CredentialFile
) -> Scheduler | None:
    if address is None and (ca_file or cert or key):
        raise InputError("TLS credentials are for a cluster of your own. Give its --scheduler, or leave them out.")
    return None if address is None else Scheduler(address, ca_file, cert, key)


def _full_address(address: str, scheme: str) -> str:
    full = address.strip() if "://" in address else f"{scheme}://{address.strip()}"
    with suppress(ValueError):
        parts = urlsplit(full)
        if parts.scheme in ("tcp", "tls") and parts.hostname and parts.port and parts.path in ("", "/"):
            return f"{parts.scheme}://{parts.netloc}"
    raise InputError(f"{address!r} is not the address of a Dask scheduler. Write it like tls://HOST:8786.")


def _check_credentials(security: "Security") -> None:
    import ssl

    ca_file, cert, key = (getattr(security, f"tls_{name}") for name in ("ca_file", "client_cert", "client_key"))
    if not (ca_file and cert):
        raise InputError(
            f"A tls:// scheduler needs {'your certificate' if ca_file else 'the certificate of its authority'}. "
            f"Give {FLAGS}, or set distributed.comm.tls in Dask's configuration."
        )
    named = {"authority's certificate": ca_file, "certificate": cert, "key": key}
    # Dask's configuration may hold the text itself, which no message must show.
    files = {what: file for what, file in named.items() if file and "\n" not in file}
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)

    def refuse_passphrase() -> NoReturn:
        raise InputError(f"The TLS key {key or cert} has a passphrase, which Dask cannot take. Give a key without one.")

    for what, file in files.items():
        try:
            Path(file).open("rb").close()
            if what != "key":
                context.load_verify_locations(file)
        except ssl.SSLError as error:
            raise InputError(f"The TLS {what} {file} is not a certificate in PEM format. Give another file.") from error
        except OSError as error:
            raise InputError(f"The TLS {what} {file} cannot be read: {error.strerror}. Check the path.") from error
    try:
        if "\n" not in cert + (key or ""):
            context.load_cert_chain(cert, key, refuse_passphrase)
        security.get_connection_args("client")
    except ssl.SSLError as error:
        raise InputError(
            f"The TLS key is missing, is not in PEM format, or does not belong to the certificate. Check {FLAGS}."
        ) from error
