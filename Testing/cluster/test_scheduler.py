"""TLS credentials for a user's own scheduler."""

import dask
import pytest
from cluster_support import users_cluster
from cohort_support import BRIEF_FLAGS, Study, row
from cryptography.hazmat.primitives import serialization
from distributed import Security

from gaussiandir import InputError
from gaussiandir.cluster import client
from gaussiandir.cluster.workers import Scheduler, chosen_scheduler, open_workers
from gaussiandir.commands.batch.dense import DENSE_BATCH
from gaussiandir.commands.shell import main
from gaussiandir.progress import Progress


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    """The address of a cluster that asks for credentials, and a folder with the right ones and some others."""
    folder, own, other = tmp_path_factory.mktemp("credentials"), Security.temporary(), Security.temporary()
    locked = serialization.load_pem_private_key(own.tls_client_key.encode(), None).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.BestAvailableEncryption(b"word")
    )
    texts = {"cert": own.tls_client_cert, "key": own.tls_client_key, "both": own.tls_client_cert + own.tls_client_key}
    texts |= {"other-cert": other.tls_client_cert, "other-key": other.tls_client_key, "locked": locked.decode()}
    for name, text in texts.items():
        (folder / name).write_text(text)
    with users_cluster(1, protocol="tls", security=own) as cluster:
        yield cluster.scheduler_address, folder


def works(scheduler):
    with open_workers(scheduler=scheduler, count=0, threads=1, memory=1) as workers:
        return list(workers.as_completed(abs, [-3], Progress())) == [(0, 3)]


def test_credentials_come_from_files_or_from_dasks_configuration(secured):
    address, folder = secured
    assert works(Scheduler(address, folder / "cert", folder / "cert", folder / "key"))
    assert works(Scheduler(address.removeprefix("tls://"), folder / "cert", folder / "both"))
    configured = {"ca-file": "cert", "client.cert": "cert", "client.key": "key"}
    with dask.config.set({f"distributed.comm.tls.{name}": str(folder / file) for name, file in configured.items()}):
        assert works(Scheduler(address))


@pytest.mark.parametrize(
    ("scheme", "files", "message"),
    [
        ("tls", (), "needs the certificate of its authority. Give `tls_ca_file`"),
        ("tls", ("cert",), "needs your certificate"),
        ("tls", ("cert", "cert"), "key is missing"),
        ("tls", ("cert", "cert", "other-key"), "does not belong"),
        ("tls", ("cert", "cert", "absent"), "key .*absent cannot be read"),
        ("tls", ("key", "cert", "key"), "not a certificate"),
        ("tls", ("cert", "cert", "locked"), "has a passphrase"),
        ("tls", ("other-cert", "cert", "key"), "takes these TLS credentials"),
        ("tls", ("cert", "other-cert", "other-key"), "takes these TLS credentials"),
        ("tcp", (), "whether it needs TLS"),
        ("tcp", ("cert", "cert", "key"), "is not encrypted"),
    ],
)
def test_missing_or_wrong_credentials_are_explained(secured, monkeypatch, scheme, files, message):
    address, folder = secured
    monkeypatch.setattr(client, "CONNECT_SECONDS", 0.5)
    with pytest.raises(InputError, match=message):
        works(Scheduler(address.replace("tls", scheme), *(folder / name for name in files)))


def test_credentials_without_a_scheduler_are_refused():
    with pytest.raises(InputError, match="Give its `scheduler`"):
        chosen_scheduler(None, None, "cert.pem", None)


def test_each_front_end_passes_the_credentials_on(secured, tmp_path, capsys):
    address, folder = secured
    study, files = Study(tmp_path).lists(row("a")), [str(folder / name) for name in ("cert", "cert", "key")]
    flags = [f"--tls-{name}={file}" for name, file in zip(("ca-file", "cert", "key"), files, strict=True)]
    assert main(["cohort", str(tmp_path), f"--out={study.out}", f"--scheduler={address}", *flags, *BRIEF_FLAGS]) == 0
    assert study.error("a") < 1

    # Only with all three files is it known that the key is another certificate's.
    fixed, moving, out = (str(tmp_path / name) for name in ("a_fixed.nrrd", "a_moving.nrrd", "dense"))
    wrong = str(folder / "other-key")
    assert (
        main(["dense", "register", fixed, moving, "--out", out, "--scheduler", address, *flags[:2], "--tls-key", wrong])
        == 2
    )
    assert "does not belong" in capsys.readouterr().err
    warp = ["warp", str(study.out / "a"), moving, "--out", str(tmp_path / "a.ome.zarr"), "--scheduler", address]
    assert main([*warp, *flags[:2], "--tls-key", wrong]) == 2 and "does not belong" in capsys.readouterr().err
    assert main([*warp, *flags]) == 0
    given = {"fixedPath": fixed, "movingPath": moving, "resultFolder": out, "scheduler": address}
    given |= {"tlsCaFile": files[0], "tlsCert": files[1], "tlsKey": wrong}
    assert DENSE_BATCH.main([text for name, value in given.items() for text in (f"--{name}", value)]) != 0
    assert "does not belong to the certificate. Check --tlsCaFile" in capsys.readouterr().err
