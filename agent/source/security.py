"""Choosing an endpoint and a login: what the configuration asks for, or nothing."""

from collections.abc import Sequence
from dataclasses import replace

from asyncua import ua
from asyncua.crypto import security_policies, uacrypto

from offnorm.agent.config.source import SourceConfig
from offnorm.agent.security.certificates import Pki, der, fingerprint
from offnorm.agent.source.errors import LoginRefused, SecurityRefused, Untrusted

MODES = {
    "encrypt": ua.MessageSecurityMode.SignAndEncrypt,
    "sign": ua.MessageSecurityMode.Sign,
    "none": ua.MessageSecurityMode.None_,
}
POLICIES = {  # the strongest first
    policy.URI: policy
    for policy in (
        security_policies.SecurityPolicyAes256Sha256RsaPss,
        security_policies.SecurityPolicyAes128Sha256RsaOaep,
        security_policies.SecurityPolicyBasic256Sha256,
    )
}
_NONE = security_policies.SecurityPolicyNone.URI


def policy_name(uri: str | None) -> str:
    return (uri or "").rpartition("#")[2]


def choose_endpoint(
    config: SourceConfig, endpoints: Sequence[ua.EndpointDescription]
) -> ua.EndpointDescription:
    usable = [e for e in endpoints if (e.EndpointUrl or "").startswith("opc.tcp")]
    wanted = [uri for uri in POLICIES if config.policy in (None, policy_name(uri))]
    for uri in [_NONE] if config.security == "none" else wanted:
        for endpoint in usable:
            if (endpoint.SecurityMode, endpoint.SecurityPolicyUri) == (MODES[config.security], uri):
                return endpoint
    names = {mode: name for name, mode in MODES.items()}
    offered = {f"{names.get(e.SecurityMode)} ({policy_name(e.SecurityPolicyUri)})" for e in usable}
    asked = " or ".join(map(policy_name, wanted))
    raise SecurityRefused(
        f'the server does not offer security "{config.security}"'
        + ("" if config.security == "none" else f" with {asked}")
        + f", only {', '.join(sorted(offered)) or 'no endpoint'}; "
        "enable it on the server, or change `security`"
    )


def choose_login(config: SourceConfig, endpoint: ua.EndpointDescription) -> ua.UserTokenPolicy:
    kind, name = ua.UserTokenType.Anonymous, "anonymous login; set username or user_certificate"
    if config.username:
        kind, name = ua.UserTokenType.UserName, "login by username"
    elif config.user_certificate:
        kind, name = ua.UserTokenType.Certificate, "login by certificate"
    offered = [
        replace(policy, SecurityPolicyUri=policy.SecurityPolicyUri or endpoint.SecurityPolicyUri)
        for policy in endpoint.UserIdentityTokens or []
        if policy.TokenType == kind
    ]
    if not offered:
        raise LoginRefused(f"the server offers no {name}")
    for uri in POLICIES:
        for policy in offered:
            if policy.SecurityPolicyUri == uri:
                return policy
    if kind == ua.UserTokenType.Anonymous or config.security == "encrypt":
        return offered[0]
    raise LoginRefused(
        "the server wants the login in the clear or under an outdated policy, so it was not sent; "
        'use security = "encrypt"'
    )


def trusted_certificate(endpoint: ua.EndpointDescription, pki: Pki) -> bytes:
    try:
        certificate = der(uacrypto.x509_from_der(endpoint.ServerCertificate))
    except (ValueError, AttributeError):
        raise SecurityRefused("the server sent no readable certificate; give it one") from None
    if not pki.admits(certificate, "servers"):
        raise Untrusted(
            "the server's certificate is not trusted; if it is the right one, run "
            f"`offnorm trust CONFIG {fingerprint(certificate)}`",
            certificate,
        )
    return certificate
