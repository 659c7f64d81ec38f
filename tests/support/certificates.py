import subprocess


def make_certificates(openssl, folder, *names):
    """An authority, and under it a certificate for 127.0.0.1 and a key for each name."""
    folder.mkdir(exist_ok=True)
    request = [openssl, "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2"]
    signed = ["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "subjectAltName=IP:127.0.0.1"]
    signed += ["-addext", "basicConstraints=CA:FALSE"]
    for name in ("ca", *names):
        files = ["-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.pem"]
        more = ["-addext", "keyUsage=keyCertSign"] if name == "ca" else signed
        subprocess.run([*request, *files, *more], cwd=folder, check=True, capture_output=True)
    return {
        name: {
            "certificate": str(folder / f"{name}.pem"),
            "private_key": str(folder / f"{name}.key"),
            "trusted": str(folder / "ca.pem"),
        }
        for name in names
    }
