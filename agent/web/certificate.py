"""The server's side of TLS. A renewed certificate is taken up as soon as it is in place."""

import logging
import ssl
from contextlib import suppress
from pathlib import Path

from offnorm.agent.config.secret import secret_path
from offnorm.agent.config.web import WebConfig
from offnorm.agent.errors import InputError

log = logging.getLogger(__name__)


def tls_context(config: WebConfig) -> ssl.SSLContext | None:
    if config.certificate is None or config.private_key is None:
        return None
    files = config.certificate, secret_path(config.private_key)
    seen, current = _contents(*files), _load(*files)

    def choose(connection: ssl.SSLObject, *_: object) -> None:
        nonlocal seen, current
        if (found := _contents(*files)) != seen:
            seen = found
            try:
                current = _load(*files)
                log.info("serving the new certificate in %s", config.certificate)
            except InputError as error:
                log.warning("%s; the earlier certificate is still served", error)
        connection.context = current

    # OpenSSL calls it at each handshake, whether or not the client names a host.
    current.sni_callback = choose
    return current


def _contents(*files: Path) -> list[bytes] | None:
    with suppress(OSError):
        return [file.read_bytes() for file in files]
    return None


def _load(certificate: Path, key: Path) -> ssl.SSLContext:
    context, files = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), f"{certificate} and {key}"
    try:
        # With no password given, OpenSSL would ask for one at the terminal.
        context.load_cert_chain(certificate, key, password="")
    except ssl.SSLError:
        raise InputError(
            f"web.certificate: {files} are not a PEM certificate and its own unencrypted key"
        ) from None
    except OSError as error:
        raise InputError(f"web.certificate: cannot read {files}: {error.strerror}") from None
    return context
