"""A job's ssh key, which is both the clients' key and every server's host key."""

STATE_FOLDER = "/run/raycomponents"


def new_key_pair() -> dict[str, bytes]:
    # Here, since a stack with no MPI job should not pay for it.
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
    from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat

    key = Ed25519PrivateKey.generate()
    return {
        "key": key.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption()),
        "key.pub": key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH),
    }


def client_config(job: str, port: int) -> str:
    """Takes the place of the image's, so that it holds for every tool that calls ssh."""
    options = {
        "Port": port,
        "IdentityFile": f"{STATE_FOLDER}/key",
        "UserKnownHostsFile": f"{STATE_FOLDER}/known_hosts",
        "StrictHostKeyChecking": "yes",
        "CheckHostIP": "no",
        "UpdateHostKeys": "no",
        "BatchMode": "yes",
        "ConnectionAttempts": 10,
        "ConnectTimeout": 10,
        "KexAlgorithms": "curve25519-sha256,ecdh-sha2-nistp256",
        "SendEnv": "RAYCOMPONENTS_ATTEMPT",
        "LogLevel": "ERROR",
    }
    # Only for addresses and the job's own names: git over ssh, in `setup`, must still reach its usual port.
    hosts = [*(f"*.*.*.*{digit}" for digit in range(10)), "*:*", f"{job}-worker-*", f"{job}-launcher*"]
    return f"Host {' '.join(hosts)}\n" + "".join(f"  {key} {value}\n" for key, value in options.items())
