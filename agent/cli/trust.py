"""`trust`."""

from typing import Annotated

import typer

from offnorm.agent.cli.common import ConfigFile, read_config
from offnorm.agent.errors import InputError


def trust(
    config_file: ConfigFile,
    fingerprint: Annotated[
        str | None,
        typer.Argument(metavar="[FINGERPRINT]", help="Trust this refused certificate."),
    ] = None,
    remove: Annotated[bool, typer.Option("--remove", help="Stop trusting it instead.")] = False,
) -> None:
    """List offnorm's own certificate and those it trusts or has refused, or trust one."""
    from offnorm.agent.security import certificates

    pki = certificates.Pki(read_config(config_file).data_dir)
    known = [
        (state, role, path, certificate)
        for state in certificates.STATES
        for role in certificates.ROLES
        for path, certificate in pki.certificates(state, role).items()
    ]
    if fingerprint is None:
        if remove:
            raise InputError("--remove needs a fingerprint")
        own = certificates.der(pki.identity().certificate)
        listed = [(f"{state} {role.removesuffix('s')}", data) for state, role, _, data in known]
        for heading, certificate in [(f"offnorm's own, in {pki.certificate_path}", own), *listed]:
            print(heading, *(f"  {line}" for line in certificates.describe(certificate)), sep="\n")
        return

    certificates.check_fingerprint(fingerprint)
    found = [entry for entry in known if certificates.matches(entry[3], fingerprint)]
    if not found:
        raise InputError(
            f"no certificate with the fingerprint {fingerprint} has been seen; "
            f"connect once, and see `offnorm trust {config_file}`"
        )
    for _, role, path, certificate in found:
        if remove:
            path.unlink()
        else:
            pki.trust(certificate, role)
        verb = "no longer trusted" if remove else "trusted"
        print(f"{verb} as a {role.removesuffix('s')}: {certificates.fingerprint(certificate)}")
